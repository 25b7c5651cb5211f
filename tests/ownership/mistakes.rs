//! Mistakes in the scheduler that must not compile, each with its error. `tests/prove ownership`
//! builds this as one of the scheduler's modules.

use super::queue::{SharedQueue, TaskList};
use super::task::{Home, OwnedTask, TaskRef, TaskView};
use super::worker::Worker;

fn read_after_handing_over(task: OwnedTask, peer: &SharedQueue) {
    peer.push_unstarted(task);
    let _body = task.vtable; // E0382
}

fn keep_a_view_across_a_push(task: OwnedTask, peer: &SharedQueue) {
    let view: &TaskView = &task;
    peer.push_runnable(task); // E0505
    let _body = view.vtable;
}

fn queue_twice(task: OwnedTask, list: &TaskList) {
    list.push(task);
    list.push(task); // E0382
}

fn touch_after_parking(task: OwnedTask, home: &Home) {
    let _ = home.park(task);
    task.ticket().set(0); // E0382
}

fn touch_after_resting(task: OwnedTask) {
    let _ = task.rest();
    task.ticket().set(0); // E0382
}

fn touch_a_plain_field_through_a_reference(task: &TaskRef) {
    task.ticket.set(0); // E0616
}

fn borrow_a_plain_field_through_a_view(task: &TaskView) {
    task.ambient(); // E0599
}

fn copy_a_view(task: &TaskView) -> TaskView {
    *task // E0507
}

fn keep_the_worker() {
    let mut kept = None;
    Worker::with(|worker| kept = Some(worker)); // E0521
}
