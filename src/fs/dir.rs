//! Listing and making directories.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, DirEntryExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, vec};

use super::{FileType, Metadata};
use crate::task::offload::{change, query};

/// How many entries one trip to the pool reads.
const BATCH: usize = 128;

/// The entries of a directory. See [`std::fs::read_dir`].
///
/// It [takes](crate#interruption), so an interrupted caller fails at once.
pub fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    let path = path.as_ref().to_owned();
    query(|| fs::read_dir(path).map(ReadDir::next_batch))
}

/// See [`read_dir`]. An interruption is yielded once, and ends it.
#[derive(Debug)]
pub struct ReadDir {
    batch: vec::IntoIter<io::Result<DirEntry>>,
    rest: Option<fs::ReadDir>,
}

impl ReadDir {
    fn next_batch(mut entries: fs::ReadDir) -> Self {
        let wrap =
            |entry: fs::DirEntry| DirEntry { kind: entry.file_type().ok(), entry: entry.into() };
        let batch: Vec<_> = entries.by_ref().take(BATCH).map(|entry| entry.map(wrap)).collect();
        Self { rest: (batch.len() == BATCH).then_some(entries), batch: batch.into_iter() }
    }
}

impl Iterator for ReadDir {
    type Item = io::Result<DirEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(rest) = self.rest.take_if(|_| self.batch.len() == 0) {
            match query(|| Ok(Self::next_batch(rest))) {
                Ok(next) => *self = next,
                Err(error) => return Some(Err(error)),
            }
        }
        self.batch.next()
    }
}

/// Like [`std::fs::DirEntry`].
#[derive(Debug)]
pub struct DirEntry {
    entry: Arc<fs::DirEntry>,
    /// Most file systems give it with the name.
    kind: Option<FileType>,
}

impl DirEntry {
    /// The directory's path, joined with the entry's name.
    pub fn path(&self) -> PathBuf {
        self.entry.path()
    }

    /// The entry's name.
    pub fn file_name(&self) -> OsString {
        self.entry.file_name()
    }

    /// What is known of the entry, without following a link.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn metadata(&self) -> io::Result<Metadata> {
        let entry = Arc::clone(&self.entry);
        query(move || entry.metadata())
    }

    /// The entry's type, without following a link.
    pub fn file_type(&self) -> io::Result<FileType> {
        self.kind.map_or_else(|| Ok(self.metadata()?.file_type()), Ok)
    }
}

impl DirEntryExt for DirEntry {
    fn ino(&self) -> u64 {
        self.entry.ino()
    }
}

/// Like [`std::fs::DirBuilder`].
#[derive(Clone, Debug, Default)]
pub struct DirBuilder {
    recursive: bool,
    mode: Option<u32>,
}

impl DirBuilder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also makes missing parents, and accepts a directory that exists.
    pub fn recursive(&mut self, recursive: bool) -> &mut Self {
        self.recursive = recursive;
        self
    }

    /// Makes the directory at `path`.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn create(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (mut builder, path) = (fs::DirBuilder::new(), path.as_ref().to_owned());
        builder.recursive(self.recursive).mode(self.mode.unwrap_or(0o777));
        change(move || builder.create(path))
    }
}

impl DirBuilderExt for DirBuilder {
    fn mode(&mut self, mode: u32) -> &mut Self {
        self.mode = Some(mode);
        self
    }
}
