//! How a file is to be opened.

#![forbid(unsafe_code)]

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{fs, io};

use super::File;
use crate::task::offload::{change, query};

/// Like [`std::fs::OpenOptions`]. Opening can be interrupted, unless it is to write or append.
#[derive(Clone, Debug)]
pub struct OpenOptions {
    options: fs::OpenOptions,
    write: bool,
    append: bool,
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident $(=> $field:ident)?;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.options.$name($name);
            $(self.$field = $name;)?
            self
        }
    )*};
}

impl OpenOptions {
    /// Options with everything off.
    pub fn new() -> Self {
        Self { options: fs::OpenOptions::new(), write: false, append: false }
    }

    flags! {
        /// Opens the file for reading.
        read;
        /// Opens the file for writing.
        write => write;
        /// Opens the file for writing at its end.
        append => append;
        /// Empties the file.
        truncate;
        /// Makes the file if it does not exist.
        create;
        /// Makes the file, and fails if it exists.
        create_new;
    }

    /// Opens the file at `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let (options, path) = (self.options.clone(), path.as_ref().to_owned());
        let open = move || options.open(path);
        if self.write || self.append { change(open) } else { query(open) }.map(File::from_std)
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl OpenOptionsExt for OpenOptions {
    fn mode(&mut self, mode: u32) -> &mut Self {
        self.options.mode(mode);
        self
    }

    fn custom_flags(&mut self, flags: i32) -> &mut Self {
        self.options.custom_flags(flags);
        self
    }
}
