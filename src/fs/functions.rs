//! The free functions.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Metadata, Permissions};
use crate::task::offload::{change, query};

/// The docs on how a call of this kind is interrupted.
macro_rules! interruption_of {
    (query) => {
        "It [takes](crate#interruption), so an interrupted caller fails at once."
    };
    (change) => {
        "It is [never interrupted](crate#interruption)."
    };
}

/// Declares functions whose arguments are all paths.
macro_rules! on_paths {
    ($($(#[$doc:meta])* $how:ident fn $name:ident($($path:ident),+) -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("See [`std::fs::", stringify!($name), "`].")]
        ///
        #[doc = interruption_of!($how)]
        pub fn $name($($path: impl AsRef<Path>),+) -> io::Result<$output> {
            $(let $path = $path.as_ref().to_owned();)+
            $how(|| fs::$name($($path),+))
        }
    )*};
}

on_paths! {
    /// The absolute form of a path, with its links resolved.
    query fn canonicalize(path) -> PathBuf;
    /// Whether something is at a path.
    query fn exists(path) -> bool;
    /// What is known of a file, after following links.
    query fn metadata(path) -> Metadata;
    /// What is known of a file, or of the link itself.
    query fn symlink_metadata(path) -> Metadata;
    /// A whole file.
    query fn read(path) -> Vec<u8>;
    /// A whole file, as text.
    query fn read_to_string(path) -> String;
    /// Where a symbolic link points.
    query fn read_link(path) -> PathBuf;
    /// Copies a file's contents and permissions, and gives its length.
    change fn copy(from, to) -> u64;
    /// Makes a directory.
    change fn create_dir(path) -> ();
    /// Makes a directory and its missing parents.
    change fn create_dir_all(path) -> ();
    /// Gives a file another name.
    change fn hard_link(original, link) -> ();
    /// Removes an empty directory.
    change fn remove_dir(path) -> ();
    /// Removes a directory and all in it.
    change fn remove_dir_all(path) -> ();
    /// Removes a file.
    change fn remove_file(path) -> ();
    /// Moves a file or a directory.
    change fn rename(from, to) -> ();
}

/// Replaces a file's contents. See [`std::fs::write`].
///
/// It is [never interrupted](crate#interruption).
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let (path, contents) = (path.as_ref().to_owned(), contents.as_ref().to_owned());
    change(|| fs::write(path, contents))
}

/// Changes a file's permissions. See [`std::fs::set_permissions`].
///
/// It is [never interrupted](crate#interruption).
pub fn set_permissions(path: impl AsRef<Path>, permissions: Permissions) -> io::Result<()> {
    let path = path.as_ref().to_owned();
    change(|| fs::set_permissions(path, permissions))
}

/// Makes a symbolic link. See [`std::os::unix::fs::symlink`].
///
/// It is [never interrupted](crate#interruption).
pub fn symlink(original: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let (original, link) = (original.as_ref().to_owned(), link.as_ref().to_owned());
    change(|| std::os::unix::fs::symlink(original, link))
}
