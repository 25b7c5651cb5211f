//! The collections that hold tasks. All are intrusive, so none allocates.

mod list;
mod live_tasks;
mod mailbox;
mod shared;

pub(crate) use list::{TaskList, UnstartedList};
pub(crate) use live_tasks::LiveTasks;
pub(crate) use mailbox::Mailbox;
pub(crate) use shared::SharedQueue;
