//! What all lock guards have in common. The only `unsafe` that a lock needs is here and in the
//! step that makes a guard: a hold on the lock, and a pointer into what it protects.

use std::ptr::NonNull;

/// `hold` releases the lock when it is dropped, and keeps `data` valid until then.
pub(super) struct Guard<H, T: ?Sized> {
    data: NonNull<T>,
    pub(super) hold: H,
}

// SAFETY: the public guards add a marker for the kind of reference that they stand for, and that
// decides what they require of `T`.
unsafe impl<H: Send, T: ?Sized> Send for Guard<H, T> {}
// SAFETY: as above.
unsafe impl<H: Sync, T: ?Sized> Sync for Guard<H, T> {}

impl<H, T: ?Sized> Guard<H, T> {
    /// # Safety
    /// `data` may be read for as long as `hold` lives.
    #[inline]
    pub(super) unsafe fn new(hold: H, data: *mut T) -> Self {
        // SAFETY: a pointer that may be read is not null.
        Self { data: unsafe { NonNull::new_unchecked(data) }, hold }
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *const T {
        self.data.as_ptr()
    }

    #[inline]
    pub(super) fn get(&self) -> &T {
        // SAFETY: promised to `new`.
        unsafe { self.data.as_ref() }
    }

    /// # Safety
    /// The hold is exclusive.
    #[inline]
    pub(super) unsafe fn get_mut(&mut self) -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { self.data.as_mut() }
    }

    /// # Safety
    /// `part` was borrowed from this guard's data, mutably if it is to be written.
    #[inline]
    pub(super) unsafe fn narrow<U: ?Sized>(self, part: NonNull<U>) -> Guard<H, U> {
        Guard { data: part, hold: self.hold }
    }
}

/// Declares a public guard. `[generics] [arguments]` are those of the type, `$data` is the one that
/// it dereferences to, and `$mapped` is what `map` makes of it, for a part of type `P`.
///
/// The data must outlive `$life`, or the closure could return any reference that lives only as long
/// as the data's type does, and the result would forget that.
macro_rules! guard {
    (
        $(#[$doc:meta])*
        $access:ident $name:ident [$($generics:tt)*] [$($arguments:tt)*] ($hold:ty, $data:ident)
        $(default [$($default:tt)*])?
        => $mapped:ident [$($mapped_arguments:tt)*] for $life:lifetime
    ) => {
        $(#[$doc])*
        #[must_use = "the lock is released when the guard is dropped"]
        #[clippy::has_significant_drop]
        pub struct $name<$($generics)* $($($default)*)?>(
            $crate::sync::guard::Guard<$hold, $data>,
            $crate::sync::guard::guard!(@marker $access $data),
        );

        impl<$($generics)*> std::ops::Deref for $name<$($arguments)*> {
            type Target = $data;

            #[inline]
            fn deref(&self) -> &$data {
                self.0.get()
            }
        }

        impl<$($generics)*> std::fmt::Debug for $name<$($arguments)*>
        where
            $data: std::fmt::Debug,
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $data::fmt(self, f)
            }
        }

        impl<$($generics)*> std::fmt::Display for $name<$($arguments)*>
        where
            $data: std::fmt::Display,
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $data::fmt(self, f)
            }
        }

        $crate::sync::guard::guard!(
            @access $access $name [$($generics)*] [$($arguments)*] $data
            $mapped [$($mapped_arguments)*] $life
        );
    };

    (@marker shared $data:ident) => { $crate::sync::guard::Shared<$data> };
    (@marker exclusive $data:ident) => { $crate::sync::guard::Exclusive<$data> };

    (
        @access shared $name:ident [$($generics:tt)*] [$($arguments:tt)*] $data:ident
        $mapped:ident [$($mapped_arguments:tt)*] $life:lifetime
    ) => {
        impl<$($generics)*> $name<$($arguments)*> {
            /// Narrows the guard to a part of the data.
            pub fn map<P: ?Sized + $life>(
                this: Self,
                part: impl FnOnce(&$data) -> &P,
            ) -> $mapped<$($mapped_arguments)*>
            where
                $data: $life,
            {
                let part = part(&this).into();
                // SAFETY: it was borrowed from the data, and is only read.
                $mapped(unsafe { this.0.narrow(part) }, Default::default())
            }
        }
    };

    (
        @access exclusive $name:ident [$($generics:tt)*] [$($arguments:tt)*] $data:ident
        $mapped:ident [$($mapped_arguments:tt)*] $life:lifetime
    ) => {
        impl<$($generics)*> $name<$($arguments)*> {
            /// Narrows the guard to a part of the data.
            pub fn map<P: ?Sized + $life>(
                mut this: Self,
                part: impl FnOnce(&mut $data) -> &mut P,
            ) -> $mapped<$($mapped_arguments)*>
            where
                $data: $life,
            {
                let part = part(&mut this).into();
                // SAFETY: it was mutably borrowed from the data.
                $mapped(unsafe { this.0.narrow(part) }, Default::default())
            }
        }

        impl<$($generics)*> std::ops::DerefMut for $name<$($arguments)*> {
            #[inline]
            fn deref_mut(&mut self) -> &mut $data {
                // SAFETY: this kind of guard is made only with an exclusive hold.
                unsafe { self.0.get_mut() }
            }
        }
    };
}
pub(super) use guard;

/// Has the variance and the auto traits of a `&mut T`.
pub(super) type Exclusive<T> = std::marker::PhantomData<(fn(&T), T)>;

/// Has the variance of a `&T`, and is `Send` and `Sync` only if `T` is both.
pub(super) type Shared<T> = std::marker::PhantomData<std::sync::Arc<T>>;
