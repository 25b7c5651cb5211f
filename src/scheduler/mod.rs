//! Workers, the task record and its state word, queues, placement and the blocking pool.
//!
//! `docs/architecture.md` is the tour. The files, from the task outwards:
//!
//! | | |
//! | --- | --- |
//! | a task | `state`, `record`, `pointer`, `extras`, `ambient`, `locals`, `subject` |
//! | what is done to it | `spawn`, `wake`, `waker`, `cancel`, `group`, `joiner` |
//! | a worker | `worker`, `execute`, `lend`, `enlist`, `idle`, `upkeep`, `list`, `record_cache` |
//! | how it shares the load | `balance`, `warmth`, `temper` |
//! | what others see of it | `peer`, `queue`, `mailbox`, `roster` |
//! | a processor | `processor`, `config`, `watch`, `blocking` |
//! | looking inside, and replaying | `inspect`, `simulation` |
//! | who runs what, without the mechanism | `placement` |

mod ambient;
mod balance;
mod blocking;
mod cancel;
mod config;
mod enlist;
mod execute;
mod extras;
mod group;
mod idle;
pub(crate) mod inspect;
mod joiner;
mod lend;
mod list;
mod locals;
mod mailbox;
mod peer;
mod placement;
mod pointer;
mod processor;
mod queue;
mod record;
mod record_cache;
mod roster;
mod shared_reactor;
pub(crate) mod simulation;
mod spawn;
mod state;
mod subject;
mod temper;
mod upkeep;
mod wake;
pub(crate) mod waker;
mod warmth;
mod watch;
mod worker;

pub(crate) use ambient::{Ambient, Flag};
pub(crate) use blocking::current_job;
pub use cancel::CancelReason;
pub(crate) use config::Config;
pub(crate) use extras::Extras;
pub(crate) use group::{Membership, TaskGroup};
pub(crate) use joiner::JoinerKey;
pub(crate) use locals::Locals;
pub(crate) use pointer::{TaskPtr, TaskRef};
pub(crate) use processor::{LazyProcessor, Processor};
pub(crate) use record::{Header, Kind, Refusal, Stage, Switch, Vtable};
pub(crate) use record_cache::allocate_record;
pub(crate) use shared_reactor::SharedReactor;
pub(crate) use spawn::Destination;
pub(crate) use subject::{Holder, Subject, Topic};
pub(crate) use worker::{Worker, current_task};
