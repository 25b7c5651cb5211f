//! A dump as text.

#![forbid(unsafe_code)]

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display, Formatter};
use std::mem;
use std::sync::Arc;

use super::{Dump, TaskReport, TaskState, Wait};

/// How many of a group's names, ids, workers or objects are shown.
const EXAMPLES: usize = 4;

type ById<'a> = HashMap<usize, &'a TaskReport>;

impl Display for Dump {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let by_id = self.tasks.iter().map(|task| (task.id, task)).collect();
        for section in &self.processors {
            let tasks = &self.tasks[section.tasks.clone()];
            write!(f, "processor '{}' has {}", section.name, Tasks(tasks.len()))?;
            match section.unseen {
                0 => writeln!(f)?,
                unseen => writeln!(f, ", and {unseen} more that have never waited")?,
            }
            groups(tasks, &by_id).iter().try_for_each(|group| write_group(f, group, &by_id))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Running tasks first, since one of them may be what holds up the rest, and then the small groups.
fn groups<'a>(tasks: &'a [TaskReport], by_id: &ById<'_>) -> Vec<Vec<&'a TaskReport>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for task in tasks {
        let blocker = task.wait().and_then(|wait| by_id.get(&wait.blocked_by?));
        let key = (
            task.spawn_site,
            mem::discriminant(&task.state),
            task.wait().map(|wait| wait.what),
            blocker.map(|blocker| blocker.spawn_site),
            task.backtrace.as_ref().map(|frames| Arc::as_ptr(frames).addr()),
        );
        groups.entry(key).or_default().push(task);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|g| (g[0].state != TaskState::Running, g.len(), g[0].spawn_site, g[0].id));
    groups
}

fn write_group(f: &mut Formatter<'_>, group: &[&TaskReport], by_id: &ById<'_>) -> fmt::Result {
    write!(f, "\n{} spawned at {}\n  ", Tasks(group.len()), group[0].spawn_site)?;
    write_some(
        f,
        "named ",
        group.iter().filter_map(|task| task.name.as_deref()),
        "; ",
        |f, name| write!(f, "'{name}'"),
    )?;
    write_some(f, "id ", group.iter().map(|task| task.id), "", |f, id| write!(f, "{id:#x}"))?;
    write_some(f, "; worker ", group.iter().filter_map(|task| task.worker), "", |f, worker| {
        write!(f, "{worker}")
    })?;
    match group[0].state {
        TaskState::Unstarted => writeln!(f, "\n  not started")?,
        TaskState::Ready => writeln!(f, "\n  ready to run")?,
        TaskState::Running => writeln!(f, "\n  running")?,
        TaskState::Waiting(first) => write_waits(f, first, group, by_id)?,
    }
    group[0]
        .backtrace
        .iter()
        .flat_map(|frames| &**frames)
        .try_for_each(|at| writeln!(f, "    {at}"))
}

fn write_waits(
    f: &mut Formatter<'_>,
    first: Wait,
    group: &[&TaskReport],
    by_id: &ById<'_>,
) -> fmt::Result {
    let waits = || group.iter().filter_map(|task| task.wait());
    let durations = || waits().map(|wait| wait.duration.as_secs_f64());
    let (shortest, longest) =
        (durations().fold(f64::MAX, f64::min), durations().fold(0., f64::max));
    write!(f, "\n  waiting {shortest:.2} ")?;
    if longest > shortest {
        write!(f, "to {longest:.2} ")?;
    }
    write!(f, "s for {}", first.what)?;
    write_some(f, " ", waits().filter_map(|wait| wait.object), "", |f, object| {
        if first.is_io() { write!(f, "{object}") } else { write!(f, "{object:#x}") }
    })?;
    let blockers = || waits().filter_map(|wait| wait.blocked_by);
    if !first.is_join() {
        write_some(f, ", held by task ", blockers(), "", |f, id| write!(f, "{id:#x}"))?;
    }
    let names = blockers().filter_map(|id| by_id.get(&id)?.name.as_deref());
    write_some(f, " named ", names, "", |f, name| write!(f, "'{name}'"))?;
    match first.blocked_by.and_then(|id| by_id.get(&id)) {
        Some(blocker) => writeln!(f, " (spawned at {})", blocker.spawn_site),
        None => writeln!(f),
    }
}

/// Writes the first few distinct `items`, between `before` and `after`, if there are any.
fn write_some<T: Ord>(
    f: &mut Formatter<'_>,
    before: &str,
    items: impl Iterator<Item = T>,
    after: &str,
    write: impl Fn(&mut Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    let items: BTreeSet<T> = items.collect();
    for (index, item) in items.iter().take(EXAMPLES).enumerate() {
        f.write_str(if index == 0 { before } else { ", " })?;
        write(f, item)?;
    }
    if items.len() > EXAMPLES {
        write!(f, " and {} others", items.len() - EXAMPLES)?;
    }
    f.write_str(if items.is_empty() { "" } else { after })
}

struct Tasks(usize);

impl Display for Tasks {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} task{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
