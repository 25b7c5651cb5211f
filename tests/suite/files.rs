//! `fs`.

use std::io::{BufWriter, ErrorKind, Read, Write};
use std::time::Duration;

use fibrant::fs::{self, File};
use fibrant::{TaskProcessor, sleep, spawn, with_timeout};

use crate::support::*;
use crate::tcp::noise;

macro_rules! scenarios {
    () => {
        use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
        use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
        use std::time::SystemTime;

        use crate::support::{TempDir, Transcript};
        use crate::tcp::noise;

        pub fn open_files(t: &mut Transcript) -> io::Result<()> {
            let dir = TempDir::new();
            let (path, mut buffer) = (dir.join("file"), [0; 4]);
            t.note(fs::File::open(&path).map(drop));
            t.note(fs::OpenOptions::new().open(&path).map(drop));
            let mut file =
                fs::File::options().read(true).write(true).create(true).mode(0o600).open(&path)?;
            t.note(fs::File::create_new(&path).map(drop));
            t.note(file.metadata().map(|data| data.permissions().mode()));
            t.note(file.write_vectored(&[IoSlice::new(b"abc"), IoSlice::new(b"def")]));
            t.note(file.read(&mut buffer));
            t.note(file.seek(SeekFrom::End(-5)));
            t.note(file.try_clone()?.read(&mut buffer).map(|count| (count, buffer)));
            t.note(file.stream_position());
            t.note(file.seek(SeekFrom::Current(-100)));
            t.note(
                file.write_at(b"XY", 1)
                    .and(file.read_at(&mut buffer, 0))
                    .map(|count| (count, buffer)),
            );
            t.note(file.set_len(2).and(file.sync_all()).and(file.sync_data()).and(fs::read(&path)));
            t.note(fs::File::options().append(true).open(&path)?.write(b"+").and(fs::read(&path)));
            t.note(fs::File::open(&path)?.write(b"x"));
            t.note(fs::File::create(&path)?.read(&mut buffer));
            t.note(fs::File::open(dir.join(""))?.read(&mut buffer));
            t.note(file.set_modified(SystemTime::UNIX_EPOCH).and(file.metadata()?.modified()));

            let other = fs::File::open(&path)?;
            t.note(file.lock().map(|()| other.try_lock_shared().is_err()));
            t.note(file.unlock().and(other.lock_shared()).map(|()| file.try_lock().is_err()));

            let (large, mut read) = (noise(9 << 20), Vec::new());
            file.rewind()?;
            t.note(file.write_all(&large).and(file.rewind()).and(file.read_to_end(&mut read)));
            t.note(Ok(read == large));
            Ok(())
        }

        pub fn paths(t: &mut Transcript) -> io::Result<()> {
            let dir = TempDir::new();
            let [file, copy, link, deep] =
                ["file", "copy", "link", "a/b/c"].map(|name| dir.join(name));
            t.note(fs::read(&file));
            t.note(fs::write(&file, b"\xff").and(fs::read_to_string(&file)));
            t.note(fs::copy(&file, &copy).and(fs::exists(&copy)));
            t.note(fs::hard_link(&file, &copy));
            t.note(symlink(&file, &link).and(fs::read_link(&link)).map(|target| target == file));
            t.note(fs::canonicalize(&link).map(|path| path.ends_with("file")));
            t.note(Ok((fs::metadata(&link)?.is_file(), fs::symlink_metadata(&link)?.is_symlink())));
            t.note(fs::set_permissions(&file, PermissionsExt::from_mode(0o640)));
            t.note(fs::metadata(&file).map(|data| data.permissions().mode()));
            t.note(fs::create_dir(&deep));
            t.note(
                fs::DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&deep)
                    .and(fs::create_dir_all(&deep)),
            );
            t.note(fs::metadata(&deep).map(|data| data.permissions().mode()));
            t.note(fs::rename(&copy, deep.join("moved")).and(fs::remove_dir(&deep)));
            t.note(fs::remove_file(&copy));
            t.note(fs::read_dir(&file).map(drop));
            (0..300).try_for_each(|n| std::fs::write(deep.join(n.to_string()), "x"))?;
            let describe = |entry: io::Result<fs::DirEntry>| {
                let entry = entry?;
                Ok((
                    entry.file_name(),
                    entry.file_type()?.is_file(),
                    entry.metadata()?.len(),
                    entry.path().exists(),
                ))
            };
            let entries: io::Result<std::collections::BTreeSet<_>> =
                fs::read_dir(&deep)?.map(describe).collect();
            t.note(entries);
            t.note(fs::remove_dir_all(dir.join("a")).and(fs::exists(&deep)));
            Ok(())
        }
    };
}

mod on_std {
    use std::fs;
    use std::os::unix::fs::symlink;

    scenarios!();
}

mod on_fibrant {
    use fibrant::fs::{self, symlink};

    scenarios!();
}

same_as_std!(open_files paths);

#[test]
fn a_read_that_hangs_frees_the_worker_obeys_the_deadline_and_loses_nothing() {
    on(1, || {
        let dir = TempDir::new();
        let mut fifo = File::options().read(true).write(true).open(dir.fifo("fifo")).unwrap();
        let ticker = spawn(|| sleep(ms(1)));
        assert_eq!(
            with_timeout(ms(10), || fifo.read(&mut [0; 16])).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        ticker.join().unwrap().unwrap();
        // The read that was given up takes these, and has to hand them on.
        fifo.write_all(b"abc").unwrap();
        let mut buffer = [0; 3];
        fifo.read_exact(&mut buffer).unwrap();
        assert_eq!(&buffer, b"abc");
    });
}

#[test]
fn an_interrupted_read_leaves_the_position_where_it_was() {
    limited(|| {
        let processor =
            TaskProcessor::builder().workers(1).max_blocking_threads(1).build().unwrap();
        processor.run(|| {
            // Such files have no page cache, so each read goes to the pool, whose thread is held.
            let mut file = File::open("/proc/version").unwrap();
            let dir = TempDir::new();
            let fifo = dir.fifo("held");
            let opened = fifo.clone();
            spawn(move || File::open(opened));
            settle();
            with_timeout(ms(1), || file.read(&mut [0; 5])).unwrap_err();
            drop(std::fs::File::create(fifo).unwrap());
            assert_eq!(std::io::Seek::stream_position(&mut file).unwrap(), 0);
            assert!(std::io::read_to_string(file).unwrap().starts_with("Linux"));
        });
    });
}

#[test]
fn writes_go_out_under_a_deadline_and_during_shutdown() {
    limited(|| {
        let dir = TempDir::new();
        let processor =
            TaskProcessor::builder().workers(2).max_blocking_threads(2).build().unwrap();
        let (paths, ready) = ((0..20).map(|n| dir.join(&n.to_string())), Count::default());
        for path in paths.clone() {
            let ready = ready.clone();
            processor.spawn(move || {
                let mut file = BufWriter::new(with_timeout(Duration::ZERO, || File::create(path))?);
                file.write_all(&noise(100_000))?;
                file.write_all(b"flushed by the drop")?;
                ready.bump();
                std::io::Result::Ok(sleep(FOREVER))
            });
        }
        until(|| ready.get() == 20);
        drop(processor);
        let expected = [&noise(100_000)[..], b"flushed by the drop"].concat();
        assert!(paths.map(fs::read).all(|contents| contents.unwrap() == expected));
    });
}

#[test]
fn a_save_at_shutdown_is_whole_even_if_its_last_flush_is_in_a_drop() {
    limited(|| {
        let dir = TempDir::new();
        // At 8 KiB for each write, the drop's flush is the 129th call, or the 1,001st.
        for writes in [128, 1000] {
            let (processor, path) = (processor(1), dir.join("state"));
            let saver =
                fibrant::task::Builder::new().critical().spawn_on(&processor.handle(), move || {
                    sleep(FOREVER).unwrap_err();
                    let mut out = std::io::BufWriter::new(File::create(path)?);
                    (0..writes * 512).try_for_each(move |_| out.write_all(b"fifteen letters\n"))
                });
            drop(processor);
            saver.join().unwrap().unwrap();
            assert_eq!(fs::metadata(dir.join("state")).unwrap().len(), writes * 8192);
        }
    });
}

#[test]
fn waiting_for_a_file_lock_or_a_listing_can_be_interrupted() {
    on(1, || {
        let dir = TempDir::new();
        (0..200).for_each(|n| std::fs::write(dir.join(&n.to_string()), "").unwrap());
        let [held, wanted] = [(); 2].map(|()| File::open(dir.join("0")).unwrap());
        held.lock().unwrap();
        assert_eq!(with_timeout(ms(2), || wanted.lock()).unwrap_err().kind(), ErrorKind::TimedOut);
        spawn(move || held.unlock());
        wanted.lock().unwrap();

        let entries = fs::read_dir(dir.join("")).unwrap();
        let listed: Vec<_> =
            with_timeout(Duration::ZERO, || entries.map(|entry| entry.is_ok()).collect());
        assert_eq!(listed.iter().position(|ok| !ok), Some(listed.len() - 1));
    });
}

#[test]
fn a_write_that_fills_a_fifo_does_not_hold_up_its_reads() {
    on(1, || {
        let dir = TempDir::new();
        let fifo = File::options().read(true).write(true).open(dir.fifo("fifo")).unwrap();
        fibrant::scope(|s| {
            s.spawn(|| (&fifo).write_all(&noise(1 << 20)));
            settle();
            (&fifo).read_exact(&mut vec![0; 1 << 20]).unwrap();
        });
    });
}
