//! The task owns the graph and the queue. All that it shares with the handles is its status.

use loom::future::block_on;
use loom::thread;

use super::Error;
use super::status::Reporter;
use crate::backend::{self, ErrorKind};
use crate::runtime::Task;

#[test]
fn every_waiter_hears_of_the_sync() {
    loom::model(|| {
        let reporter = Reporter::default();
        let (first, second) = (reporter.status.clone(), reporter.status.clone());
        let waiter = thread::spawn(move || block_on(first.wait_for_sync()));
        let task = thread::spawn(move || reporter.synced());
        assert_eq!(block_on(second.wait_for_sync()), Ok(()));
        assert_eq!(waiter.join().unwrap(), Ok(()));
        task.join().unwrap();
    });
}

#[test]
fn a_shutdown_releases_a_waiter() {
    crate::sync::model_within(3, || {
        let reporter = Reporter::default();
        let (status, after) = (reporter.status.clone(), reporter.status.clone());
        let (task, run) = Task::new(|stop| async move {
            stop.requested().await;
            drop(reporter);
        });
        let runner = thread::spawn(move || block_on(run));
        let waiter = thread::spawn(move || block_on(status.wait_for_sync()));
        block_on(task.shutdown());
        assert_eq!(block_on(after.wait_for_sync()), Err(Error::ShutDown));
        assert_eq!(waiter.join().unwrap(), Err(Error::ShutDown));
        runner.join().unwrap();
    });
}

#[test]
fn an_error_is_readable_by_the_time_that_its_callback_runs() {
    loom::model(|| {
        let error = Error::from(backend::Error::new(ErrorKind::Forbidden, "no"));
        let (sender, receiver) = loom::sync::mpsc::channel();
        let sender = crate::sync::Mutex::new(sender);
        let mut reporter = Reporter::default();
        reporter.on_error = Some(Box::new(move |_| sender.lock().send(()).unwrap()));
        let (status, sent) = (reporter.status.clone(), error.clone());
        let task = thread::spawn(move || reporter.error(&sent));
        receiver.recv().unwrap();
        assert_eq!(status.last_error(), Some(error));
        task.join().unwrap();
    });
}
