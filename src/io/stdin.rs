//! Standard input.
//!
//! Its descriptor stays in blocking mode, since on a terminal standard output and the parent shell
//! share that mode. So it is read only once the kernel has said that this will not block.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::{fmt, iter, mem, str};

use super::Pollable;
use crate::reactor::{self, Direction};
use crate::support::Shrink;
use crate::sync::{Mutex, MutexGuard};
use crate::task::{JoinHandle, background};
use crate::wait::{WaitError, wait_own};

const CHUNK: usize = 16 << 10;

static INPUT: Mutex<Input> = Mutex::new(Input { source: None, buffer: Vec::new(), taken: 0 });

/// The process's standard input, like [`std::io::stdin`]. It has a buffer of its own, so use only
/// one of the two.
///
/// A read that is interrupted loses nothing, and leaves nothing behind that shutdown waits for.
///
/// ```no_run
/// for line in fibrant::io::stdin().lines() {
///     println!("{}", line?.to_uppercase());
/// }
/// # std::io::Result::Ok(())
/// ```
pub fn stdin() -> Stdin {
    Stdin(())
}

/// See [`stdin`].
#[derive(Debug)]
pub struct Stdin(());

impl Stdin {
    /// Waits for exclusive access, which is `BufRead`.
    ///
    /// It is [never interrupted](crate#interruption).
    pub fn lock(&self) -> StdinLock {
        StdinLock(INPUT.lock())
    }

    /// Appends a line, with its newline, to `line`, and gives its length, which is zero at the end.
    /// If it is interrupted, the part that has come is kept for the next call.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn read_line(&self, line: &mut String) -> io::Result<usize> {
        wait_own(self.read_line_async(line))?
    }

    /// The twin of [`read_line`](Self::read_line). Dropping it loses nothing.
    pub async fn read_line_async(&self, line: &mut String) -> io::Result<usize> {
        INPUT.lock_async().await.read_line(line).await
    }

    /// The twin of `read`. Dropping it loses nothing.
    pub async fn read_async(&self, buf: &mut [u8]) -> io::Result<usize> {
        INPUT.lock_async().await.read(buf).await
    }

    /// The lines, without their endings. An interruption is yielded once, and ends it.
    pub fn lines(self) -> impl Iterator<Item = io::Result<String>> + Send {
        let mut lines = Some(self.lock().lines());
        iter::from_fn(move || {
            let line = lines.as_mut()?.next()?;
            lines.take_if(|_| line.as_ref().is_err_and(|e| WaitError::from_io(e).is_some()));
            Some(line)
        })
    }
}

impl Read for &Stdin {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        wait_own(self.read_async(buf))?
    }
}

super::forward_read!(Stdin);

/// Exclusive access to standard input, from [`Stdin::lock`].
#[must_use = "the lock is released when this is dropped"]
pub struct StdinLock(MutexGuard<'static, Input>);

impl Read for StdinLock {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        wait_own(self.0.read(buf))?
    }
}

impl BufRead for StdinLock {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        wait_own(self.0.fill_if_empty())??;
        Ok(self.0.unread())
    }

    fn consume(&mut self, count: usize) {
        self.0.taken += count.min(self.0.unread().len());
    }

    fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        wait_own(self.0.read_line(line))?
    }
}

impl fmt::Debug for StdinLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdinLock").finish_non_exhaustive()
    }
}

struct Input {
    source: Option<Source>,
    buffer: Vec<u8>,
    taken: usize,
}

enum Source {
    Stream(Pollable<File>),
    /// A file is always ready and yet may block. The read that is under way outlasts its caller.
    Stored(Arc<File>, Option<JoinHandle<io::Result<Vec<u8>>>>),
}

fn read_chunk(mut file: &File) -> io::Result<Vec<u8>> {
    let mut chunk = vec![0; CHUNK];
    let count = file.read(&mut chunk)?;
    chunk.truncate(count);
    Ok(chunk)
}

impl Source {
    fn open() -> io::Result<Self> {
        let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        Ok(match kind.is_file() || kind.is_block_device() {
            true => Self::Stored(file.into(), None),
            false => Self::Stream(Pollable::new(file)),
        })
    }

    async fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        match self {
            Self::Stream(stream) => {
                let read = |file: &File| match reactor::is_ready(file.as_fd(), Direction::Read)? {
                    true => read_chunk(file),
                    false => Err(io::ErrorKind::WouldBlock.into()),
                };
                stream.call_async(Direction::Read, read).await
            }
            Self::Stored(file, under_way) => {
                let file = Arc::clone(file);
                let job = match under_way {
                    Some(job) => job,
                    None => {
                        under_way.insert(background::spawn_blocking(move || read_chunk(&file))?)
                    }
                };
                let chunk = job.await;
                *under_way = None;
                chunk?
            }
        }
    }
}

impl Input {
    fn unread(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    /// Appends to the buffer, and says how much. Zero is the end.
    async fn fill(&mut self) -> io::Result<usize> {
        self.buffer.drain(..mem::take(&mut self.taken));
        self.buffer.shrink_if_sparse(CHUNK);
        let source = match &mut self.source {
            Some(source) => source,
            none => none.insert(Source::open()?),
        };
        let chunk = source.next_chunk().await?;
        self.buffer.extend_from_slice(&chunk);
        Ok(chunk.len())
    }

    async fn fill_if_empty(&mut self) -> io::Result<()> {
        if self.unread().is_empty() {
            self.fill().await?;
        }
        Ok(())
    }

    async fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if !buf.is_empty() {
            self.fill_if_empty().await?;
        }
        let count = self.unread().read(buf)?;
        self.taken += count;
        Ok(count)
    }

    async fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        let mut searched = 0;
        let length = loop {
            if let Some(end) = self.unread()[searched..].iter().position(|&byte| byte == b'\n') {
                break searched + end + 1;
            }
            searched = self.unread().len();
            if self.fill().await? == 0 {
                break searched;
            }
        };
        self.taken += length;
        let text = str::from_utf8(&self.buffer[self.taken - length..self.taken]);
        line.push_str(text.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?);
        Ok(length)
    }
}
