//! The OS refusing things, under real limits, and forks. `stacks` has stacks running out.

use std::io::ErrorKind;
use std::{fs, ptr, thread};

use fibrant::net::TcpListener;
use fibrant::task::StackGuard;
use fibrant::{JoinHandle, TaskProcessor, sleep, spawn};

use crate::support::*;

/// A task that has to go on whatever happens around it.
struct Bystander(Count, JoinHandle<()>);

impl Bystander {
    fn on(processor: &TaskProcessor) -> Self {
        let ticks = Count::default();
        let report = ticks.clone();
        let bystander = Self(
            ticks,
            processor.spawn(move || {
                while sleep(ms(1)).is_ok() {
                    report.bump();
                }
            }),
        );
        bystander.assert_unharmed();
        bystander
    }

    fn assert_unharmed(&self) {
        let seen = self.0.get();
        spin_until(|| self.0.get() > seen + 2);
        assert!(!self.1.is_finished());
    }
}

/// Leaves `spare` bytes of address space while `f` runs.
fn with_address_space<T>(spare: usize, f: impl FnOnce() -> T) -> T {
    limit_resource(libc::RLIMIT_AS as _, (process_status("VmSize") << 10) + spare);
    let output = f();
    limit_resource(libc::RLIMIT_AS as _, usize::MAX);
    output
}

#[test]
fn a_processor_that_gets_no_descriptors_says_so_and_leaves_nothing() {
    alone(|| {
        let running = processor(1);
        let (bystander, open) = (Bystander::on(&running), open_descriptors());
        // Each of a worker's descriptors is in turn the one that fails.
        for spare in 0..7 {
            limit_resource(libc::RLIMIT_NOFILE as _, open - 1 + spare);
            let error = TaskProcessor::builder().workers(2).build().unwrap_err().to_string();
            assert!(
                error.contains("descriptors") && error.contains("Too many open files"),
                "{error}"
            );
            bystander.assert_unharmed();
        }
        limit_resource(libc::RLIMIT_NOFILE as _, 0);
        let error = running.run(|| TcpListener::bind("127.0.0.1:0")).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
        limit_resource(libc::RLIMIT_NOFILE as _, 1000);
        assert_eq!(open_descriptors(), open);
    });
}

#[test]
fn a_processor_that_gets_no_stacks_says_so() {
    alone(|| {
        let running = processor(1);
        let bystander = Bystander::on(&running);
        let build = || TaskProcessor::builder().stack_size(1 << 30).build();
        let error = with_address_space(200 << 20, build).unwrap_err();
        assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("ulimit -v"));
        bystander.assert_unharmed();
    });
}

#[test]
fn a_thread_that_cannot_start_fails_its_processor_or_its_job() {
    alone(|| {
        let running = processor(1);
        let bystander = Bystander::on(&running);
        let (threads, open) = (runtime_threads(), open_descriptors());
        // A thread's stack is 2 MiB, while those of tasks fit in the slab that is mapped.
        let (build, job) = with_address_space(1 << 20, || {
            (TaskProcessor::builder().workers(2).build(), running.spawn_blocking(|| ()).join())
        });
        assert!(build.unwrap_err().to_string().contains("cannot start a thread"));
        assert!(job.unwrap_err().to_string().contains("cannot start a thread"));
        bystander.assert_unharmed();
        assert_eq!((runtime_threads(), open_descriptors()), (threads, open));
        running.spawn_blocking(|| ()).join().unwrap();
    });
}

#[test]
fn a_guard_that_cannot_be_set_fails_its_task_which_never_runs_without_one() {
    alone(|| {
        let running = TaskProcessor::builder().workers(1).stack_guard(StackGuard::Mprotect);
        let running = running.build().unwrap();
        let bystander = Bystander::on(&running);
        let limit = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
        let pages = 2 * limit.trim().parse::<usize>().unwrap().min(1 << 22);
        // SAFETY: a mapping of our own is cut into as many as the kernel allows, and then removed.
        let error = unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
            let start = libc::mmap(ptr::null_mut(), pages * page, libc::PROT_NONE, flags, -1, 0);
            let cut = |index| libc::mprotect(start.add(index * page), page, libc::PROT_READ) == 0;
            assert!(!(1..pages).step_by(2).all(cut), "vm.max_map_count is too high to reach");
            let error = running.spawn(|| ()).join().unwrap_err();
            libc::munmap(start, pages * page);
            error
        };
        let text = error.to_string();
        assert!(error.is_out_of_stacks() && text.contains("guard"), "{text}");
        assert!(text.contains("vm.max_map_count"), "{text}");
        bystander.assert_unharmed();
        running.spawn(|| ()).join().unwrap();
    });
}

#[test]
fn a_forked_child_cannot_use_an_inherited_processor_and_can_start_its_own() {
    let stderr = alone(|| {
        let running = processor(1);
        let bystander = Bystander::on(&running);
        spawn(|| ()).join().unwrap();
        // SAFETY: glibc keeps its allocator usable in the child, which ends in `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                let checks = thread::Builder::new().spawn(move || {
                    let refusals = [
                        panic_message(|| running.spawn(|| ())),
                        panic_message(|| spawn(|| ())),
                        panic_message(|| futures::executor::block_on(fibrant::sleep_async(ms(1)))),
                    ];
                    assert!(refusals.iter().all(|text| text.contains("started before a fork")));
                    drop(running);
                    on(1, || sleep(ms(1))).unwrap();
                });
                libc::_exit(checks.unwrap().join().is_err().into());
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        bystander.assert_unharmed();
    });
    assert!(!stderr.contains("still waiting"), "{stderr}");
}
