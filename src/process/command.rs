//! How a child is to be started.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, CommandArgs, CommandEnvs, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::{fmt, io, mem};

use super::Child;
use crate::support::lock;
use crate::task::offload::change;
use crate::wait::{Caller, Effect};

/// Like [`std::process::Command`], with the methods of its Unix extension.
pub struct Command {
    command: process::Command,
    /// Whether standard input, output and error have been set.
    chosen: [bool; 3],
    kill_on_drop: bool,
}

/// Declares setters that are std's.
macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(chooses $stream:literal)?;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $($argument: $type),*) -> &mut Self {
            self.command.$name($($argument),*);
            $(self.chosen[$stream] = true;)?
            self
        }
    )*};
}

impl Command {
    /// A command that runs `program` with no arguments, in this process's environment.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        process::Command::new(program).into()
    }

    setters! {
        /// Adds an argument.
        fn arg(argument: impl AsRef<OsStr>);
        /// Adds arguments.
        fn args(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>);
        /// Sets the name under which the program sees itself.
        fn arg0(name: impl AsRef<OsStr>);
        /// Sets an environment variable.
        fn env(key: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        /// Sets environment variables.
        fn envs(variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        /// Removes an environment variable.
        fn env_remove(key: impl AsRef<OsStr>);
        /// Removes all environment variables.
        fn env_clear();
        /// Sets the working directory.
        fn current_dir(directory: impl AsRef<Path>);
        /// Sets standard input.
        fn stdin(stream: impl Into<Stdio>) chooses 0;
        /// Sets standard output.
        fn stdout(stream: impl Into<Stdio>) chooses 1;
        /// Sets standard error.
        fn stderr(stream: impl Into<Stdio>) chooses 2;
        /// Sets the user.
        fn uid(id: u32);
        /// Sets the group.
        fn gid(id: u32);
        /// Sets the process group. Zero makes a new one.
        fn process_group(id: i32);
    }

    /// Has the child killed if its [`Child`] is dropped first. By default it runs on, as in std.
    pub fn kill_on_drop(&mut self, kill: bool) -> &mut Self {
        self.kill_on_drop = kill;
        self
    }

    /// Runs `hook` in the child, before it executes the program.
    ///
    /// # Safety
    /// As for [`CommandExt::pre_exec`]. The hook must not use fibrant.
    pub unsafe fn pre_exec(
        &mut self,
        hook: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        // SAFETY: the caller's promise.
        unsafe { self.command.pre_exec(hook) };
        self
    }

    /// The program.
    pub fn get_program(&self) -> &OsStr {
        self.command.get_program()
    }

    /// The arguments.
    pub fn get_args(&self) -> CommandArgs<'_> {
        self.command.get_args()
    }

    /// The changes to the environment.
    pub fn get_envs(&self) -> CommandEnvs<'_> {
        self.command.get_envs()
    }

    /// The working directory, if it has been set.
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.command.get_current_dir()
    }

    /// Starts the child. That takes a while, so in a task it is done on the blocking pool. It
    /// [takes](crate#interruption): an interrupted caller starts nothing. Once begun, it runs to its
    /// end.
    pub fn spawn(&mut self) -> io::Result<Child> {
        Caller::enter(Effect::Takes)?;
        let placeholder = || process::Command::new("");
        let lent = Arc::new(Mutex::new(mem::replace(&mut self.command, placeholder())));
        let command = Arc::clone(&lent);
        let child = change(move || lock(&command).spawn());
        self.command = mem::replace(&mut lock(&lent), placeholder());
        Child::new(child?, self.kill_on_drop)
    }

    /// Runs the child to its end. If the caller is interrupted, the child is killed.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn status(&mut self) -> io::Result<ExitStatus> {
        let mut child = self.spawn()?;
        child.wait().inspect_err(|_| child.abandon())
    }

    /// Runs the child to its end, and collects what it writes. Streams that have not been set are
    /// pipes, and for input, empty. If the caller is interrupted, the child is killed.
    ///
    /// It [takes](crate#interruption), so an interrupted caller fails at once.
    pub fn output(&mut self) -> io::Result<Output> {
        Caller::current().assert_may_wait();
        self.set_unchosen([Stdio::null, Stdio::piped, Stdio::piped]);
        let child = self.spawn();
        self.set_unchosen([Stdio::inherit; 3]);
        child?.wait_with_output()
    }

    fn set_unchosen(&mut self, streams: [fn() -> Stdio; 3]) {
        let setters = [process::Command::stdin, process::Command::stdout, process::Command::stderr];
        for index in (0..3).filter(|&index| !self.chosen[index]) {
            setters[index](&mut self.command, streams[index]());
        }
    }
}

/// std does not tell which streams have been set, so [`Command::output`] replaces all three unless
/// they are set again here.
impl From<process::Command> for Command {
    fn from(command: process::Command) -> Self {
        Self { command, chosen: [false; 3], kill_on_drop: false }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.command.fmt(f)
    }
}
