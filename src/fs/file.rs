//! An open file.
//!
//! A read on the pool outlasts a caller who is interrupted, and moves the file's position. So each
//! call that uses the position takes its turn, and a read that nobody claims is undone before its
//! turn ends.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{fmt, fs};

use super::{FileTimes, Metadata, OpenOptions, Permissions, TryLockError};
use crate::io::{Pauses, forward_read, forward_write};
use crate::support::Shrink;
use crate::support::os::read_cached;
use crate::sync::{Mutex, OwnedMutexGuard};
use crate::task::offload::{change, query};
use crate::time::sleep;
use crate::wait::{Caller, Effect, charge, wait_own};

/// The most that one call moves through the pool, which has to copy it.
const LARGEST_TRANSFER: usize = 2 << 20;

/// The most that one call copies from the page cache on the worker, in some tens of microseconds.
const LARGEST_CACHED_READ: usize = 256 << 10;

/// An open file, like [`std::fs::File`]. The [module](super) says what can be interrupted.
///
/// Data that is in the page cache is read at once, without the pool.
///
/// ```
/// use std::io::{BufRead, BufReader, Write};
/// use fibrant::fs::{self, File};
///
/// let path = std::env::temp_dir().join(format!("fibrant-file-{}", std::process::id()));
/// fibrant::run(|| {
///     File::create(&path)?.write_all(b"one\ntwo\n")?;
///     assert_eq!(BufReader::new(File::open(&path)?).lines().count(), 2);
///     fs::remove_file(&path)
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct File {
    file: Arc<fs::File>,
    /// Holds what an unclaimed read took from a file that cannot seek. Clones share it, as they
    /// share the position.
    turn: Arc<Mutex<VecDeque<u8>>>,
    has_position: OnceLock<bool>,
}

/// The result of a read on the pool. It is undone unless `data` is emptied.
struct Unclaimed {
    file: Arc<fs::File>,
    turn: OwnedMutexGuard<VecDeque<u8>>,
    data: Vec<u8>,
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if !self.data.is_empty() && (&*self.file).seek_relative(-(self.data.len() as i64)).is_err()
        {
            self.turn.extend(&self.data);
        }
    }
}

impl File {
    /// Opens a file for reading.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, and makes or empties it.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Makes a file for reading and writing, and fails if it exists.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn create_new(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over a file from std.
    pub fn from_std(file: fs::File) -> Self {
        Self { file: file.into(), turn: Arc::default(), has_position: OnceLock::new() }
    }

    /// Gives the file to std. It first waits, uninterruptibly, for a read that was interrupted. If
    /// the file cannot seek, what that read took is kept only for this `File`, so read it first.
    ///
    /// # Errors
    /// If another call that was interrupted still uses the descriptor, and no other can be had.
    pub fn into_std(self) -> io::Result<fs::File> {
        drop(self.turn.lock());
        Arc::try_unwrap(self.file).or_else(|shared| shared.try_clone())
    }

    /// Another handle to the same open file, with the same position.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self {
            turn: Arc::clone(&self.turn),
            ..Self::from_std(self.call_here(fs::File::try_clone)?)
        })
    }

    /// What is known of the file.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn metadata(&self) -> io::Result<Metadata> {
        let file = Arc::clone(&self.file);
        query(move || file.metadata())
    }

    /// Waits until the file's data and metadata are on its device.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn sync_all(&self) -> io::Result<()> {
        self.change(fs::File::sync_all)
    }

    /// Like [`sync_all`](Self::sync_all), without metadata that reading does not need.
    pub fn sync_data(&self) -> io::Result<()> {
        self.change(fs::File::sync_data)
    }

    /// Cuts or extends the file.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn set_len(&self, len: u64) -> io::Result<()> {
        self.change(move |file| file.set_len(len))
    }

    /// Changes the file's permissions.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        self.change(|file| file.set_permissions(permissions))
    }

    /// Changes the file's times.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn set_times(&self, times: FileTimes) -> io::Result<()> {
        self.change(move |file| file.set_times(times))
    }

    /// Changes the time of the file's last modification.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(FileTimes::new().set_modified(time))
    }

    /// Waits for an exclusive lock on the file, by trying at intervals.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn lock(&self) -> io::Result<()> {
        self.lock_by(Self::try_lock)
    }

    /// Like [`lock`](Self::lock), for a shared lock.
    pub fn lock_shared(&self) -> io::Result<()> {
        self.lock_by(Self::try_lock_shared)
    }

    /// Takes an exclusive lock on the file if it is free.
    pub fn try_lock(&self) -> Result<(), TryLockError> {
        self.change_lock(|file| Ok(file.try_lock())).map_err(TryLockError::Error)?
    }

    /// Takes a shared lock on the file if nobody has an exclusive one.
    pub fn try_lock_shared(&self) -> Result<(), TryLockError> {
        self.change_lock(|file| Ok(file.try_lock_shared())).map_err(TryLockError::Error)?
    }

    /// Releases the lock on the file.
    pub fn unlock(&self) -> io::Result<()> {
        self.change_lock(fs::File::unlock)
    }

    fn lock_by(&self, try_lock: fn(&Self) -> Result<(), TryLockError>) -> io::Result<()> {
        Caller::enter(Effect::Takes)?;
        let mut pauses = Pauses::new();
        loop {
            match try_lock(self) {
                Err(TryLockError::WouldBlock) => sleep(pauses.next())?,
                result => return Ok(result?),
            }
        }
    }

    /// These calls wait for nothing but a file server, and have to work under a ban.
    fn change_lock<T: Send + 'static>(
        &self,
        call: fn(&fs::File) -> io::Result<T>,
    ) -> io::Result<T> {
        if Caller::current().may_wait() { self.change(call) } else { self.call_here(call) }
    }

    fn change<T: Send + 'static>(
        &self,
        call: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = Arc::clone(&self.file);
        change(move || call(&file))
    }

    // Not inlined: a task that migrates must not keep the address of `errno`.
    #[inline(never)]
    fn call_here<T>(&self, call: impl FnOnce(&fs::File) -> T) -> T {
        call(&self.file)
    }

    fn write_owned(&self, data: Vec<u8>) -> io::Result<usize> {
        // A FIFO has no position to protect, and its reads and writes wait for each other.
        let has_position = || self.call_here(|mut file| file.stream_position()).is_ok();
        let _turn = self.has_position.get_or_init(has_position).then(|| self.turn.lock());
        self.change(move |mut file| file.write(&data))
    }
}

/// A buffer of the size that `read` says it has filled.
fn read_owned(
    len: usize,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<Vec<u8>> {
    let mut data = vec![0; len.min(LARGEST_TRANSFER)];
    read(&mut data).map(|count| data.truncate(count))?;
    Ok(data)
}

fn first_transfer(buf: &[u8]) -> Vec<u8> {
    buf[..buf.len().min(LARGEST_TRANSFER)].into()
}

impl Read for &File {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let len = buf.len();
        Caller::enter(Effect::Takes)?;
        // A large copy counts for more of the task's budget.
        charge(len.min(LARGEST_CACHED_READ) >> 12);
        let mut turn = match Arc::clone(&self.turn).try_lock_owned() {
            Some(turn) => turn,
            None => wait_own(Arc::clone(&self.turn).lock_owned_async())?,
        };
        if !turn.is_empty() {
            let count = turn.read(buf);
            turn.shrink_if_sparse(0);
            return count;
        }
        if let Some(count) = read_cached(self.as_fd(), &mut buf[..len.min(LARGEST_CACHED_READ)]) {
            return Ok(count);
        }
        let file = Arc::clone(&self.file);
        let mut read = query(move || {
            let data = read_owned(len, |buf| (&*file).read(buf))?;
            Ok(Unclaimed { file, turn, data })
        })?;
        std::mem::take(&mut read.data).as_slice().read(buf)
    }
}

impl Write for &File {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.write_owned(first_transfer(buf))
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write_owned(
            bufs.iter().flat_map(|buf| buf.iter().copied()).take(LARGEST_TRANSFER).collect(),
        )
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for &File {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let _turn = self.turn.lock();
        match position {
            // Only this needs the file's length, for which a server may have to be asked.
            SeekFrom::End(_) => self.change(move |mut file| file.seek(position)),
            _ => self.call_here(|mut file| file.seek(position)),
        }
    }
}

forward_read!(File);
forward_write!(File);

impl Seek for File {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        (&*self).seek(position)
    }
}

impl FileExt for File {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        let (file, len) = (Arc::clone(&self.file), buf.len());
        query(move || read_owned(len, |buf| file.read_at(buf, offset)))?.as_slice().read(buf)
    }

    fn write_at(&self, buf: &[u8], offset: u64) -> io::Result<usize> {
        let data = first_transfer(buf);
        self.change(move |file| file.write_at(&data, offset))
    }
}

impl From<fs::File> for File {
    fn from(file: fs::File) -> Self {
        Self::from_std(file)
    }
}

impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> Self {
        Self::from_std(fd.into())
    }
}

/// Panics where [`File::into_std`] would fail.
impl From<File> for OwnedFd {
    fn from(file: File) -> Self {
        file.into_std().expect("cannot duplicate a file that is still in use").into()
    }
}

impl From<File> for std::process::Stdio {
    fn from(file: File) -> Self {
        OwnedFd::from(file).into()
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

impl FromRawFd for File {
    unsafe fn from_raw_fd(fd: RawFd) -> Self {
        // SAFETY: the caller gives up an open descriptor.
        unsafe { OwnedFd::from_raw_fd(fd) }.into()
    }
}

impl IntoRawFd for File {
    fn into_raw_fd(self) -> RawFd {
        OwnedFd::from(self).into_raw_fd()
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call_here(|file| file.fmt(f))
    }
}
