//! A running child.

#![forbid(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{self, ExitStatus, Output};
use std::time::Duration;

use crate::io::{Fd, Pollable, retry};
use crate::reactor::Direction;
use crate::select::try_both;
use crate::signal::Signal;
use crate::support::os::{open_process, send_signal};
use crate::support::warn;
use crate::task::background;
use crate::wait::{Caller, Effect, shield_for, wait_own};

/// How long a killed child gets to be reaped by its killer. One that is stuck in the kernel for
/// longer is reaped in the background.
const TIME_TO_DIE: Duration = Duration::from_secs(1);

/// The writing end of a child's standard input.
pub type ChildStdin = Fd<process::ChildStdin>;
/// The reading end of a child's standard output.
pub type ChildStdout = Fd<process::ChildStdout>;
/// The reading end of a child's standard error.
pub type ChildStderr = Fd<process::ChildStderr>;

/// A child process, like [`std::process::Child`].
///
/// ```
/// use std::io::Write;
/// use std::process::Stdio;
/// use fibrant::process::Command;
///
/// let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// cat.stdin.take().unwrap().write_all(b"through")?;
/// assert_eq!(cat.wait_with_output()?.stdout, b"through");
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Child {
    /// Its standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// Its standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// Its standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    // The destructor is this field's, so that the others can be moved out.
    process: Process,
}

#[derive(Debug)]
struct Process {
    /// Taken only by the drop.
    child: Option<process::Child>,
    kill_on_drop: bool,
}

impl Process {
    fn get(&mut self) -> &mut process::Child {
        self.child.as_mut().expect("it is taken only by the drop")
    }
}

impl Drop for Process {
    // Not inlined, like the other functions here that make system calls: a task that migrates must
    // not keep the address of `errno`.
    #[inline(never)]
    fn drop(&mut self) {
        let is_running = |child: &mut process::Child| matches!(child.try_wait(), Ok(None));
        let Some(mut child) = self.child.take_if(is_running) else { return };
        if self.kill_on_drop {
            let _ = child.kill();
        }
        let id = child.id();
        if let Err(error) = background::spawn_async(async move { _ = exit_of(&mut child).await }) {
            warn(format_args!("process {id} will not be reaped: {error}"));
        }
    }
}

async fn exit_of(child: &mut process::Child) -> io::Result<ExitStatus> {
    // Once it has been reaped, its id may be another's.
    if let Some(status) = child.try_wait()? {
        return Ok(status);
    }
    let descriptor = open_process(child.id()).map(Pollable::new);
    let mut reap = || child.try_wait()?.ok_or(io::ErrorKind::WouldBlock.into());
    match descriptor {
        Ok(descriptor) => descriptor.call_async(Direction::Read, |_| reap()).await,
        // Having no descriptor to spare must not keep a child from being reaped.
        Err(_) => retry(reap).await,
    }
}

async fn read_all<T: AsFd + Read>(pipe: Option<Fd<T>>) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    let Some(mut pipe) = pipe else { return Ok(all) };
    let mut chunk = vec![0; 64 << 10];
    while let count @ 1.. = pipe.read_async(&mut chunk).await? {
        all.extend_from_slice(&chunk[..count]);
    }
    Ok(all)
}

impl Child {
    pub(super) fn new(mut child: process::Child, kill_on_drop: bool) -> io::Result<Self> {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let process = Process { child: Some(child), kill_on_drop };
        Ok(Self {
            stdin: pipes.0.map(Fd::known_pollable).transpose()?,
            stdout: pipes.1.map(Fd::known_pollable).transpose()?,
            stderr: pipes.2.map(Fd::known_pollable).transpose()?,
            process,
        })
    }

    /// The child's process id.
    pub fn id(&self) -> u32 {
        self.process.child.as_ref().map_or(0, process::Child::id)
    }

    /// Sends `SIGKILL`, unless the child has been reaped. It does not wait.
    #[inline(never)]
    pub fn kill(&mut self) -> io::Result<()> {
        self.process.get().kill()
    }

    /// Sends `signal`, unless the child has exited. It does not wait.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        self.try_wait()?.map_or_else(|| send_signal(self.id(), signal.as_raw()), |_| Ok(()))
    }

    /// The child's exit status, if it has exited.
    #[inline(never)]
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.get().try_wait()
    }

    /// Closes the child's input, and waits for it to exit. If the caller is interrupted, the child
    /// runs on, and can be waited for again.
    ///
    /// It [collects](crate#interruption), so even an interrupted caller gets what is already done.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        let entered = Caller::enter(Effect::Takes);
        if let Some(status) = self.try_wait()? {
            self.stdin = None;
            return Ok(status);
        }
        entered?;
        wait_own(self.wait_async())?
    }

    /// The twin of [`wait`](Self::wait). Dropping it leaves the child running.
    pub async fn wait_async(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        exit_of(self.process.get()).await
    }

    /// Closes the child's input, reads both its outputs at once, and waits for it to exit. If the
    /// caller is interrupted, the child is killed.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        let output = wait_own(self.collect()).map_err(io::Error::from).flatten();
        output.inspect_err(|_| self.abandon())
    }

    /// The twin of [`wait_with_output`](Self::wait_with_output). Dropping it kills the child.
    pub fn wait_with_output_async(mut self) -> impl Future<Output = io::Result<Output>> + Send {
        self.process.kill_on_drop = true;
        async move { self.collect().await }
    }

    async fn collect(&mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) =
            try_both(read_all(self.stdout.take()), read_all(self.stderr.take())).await?;
        Ok(Output { status: self.wait_async().await?, stdout, stderr })
    }

    /// For a call that has failed, and leaves its caller no handle to the child.
    pub(super) fn abandon(&mut self) {
        let _ = self.kill().and_then(|()| shield_for(TIME_TO_DIE, || self.wait()));
    }
}
