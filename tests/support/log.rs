//! Captures each test's own log.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// tracing caches for all threads whether an event is wanted, so one subscriber serves every test.
pub fn capture() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let subscriber = tracing_subscriber::fmt().with_ansi(false).without_time();
        subscriber.with_writer(|| ThreadLog).init();
    });
}

/// What this test has logged since the last call.
pub fn take() -> String {
    String::from_utf8(LOG.take()).unwrap()
}

#[track_caller]
pub fn assert_line(text: &str, parts: &[&str]) {
    let found = (text.lines()).any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(found, "no line has {parts:?} in:\n{text}");
}
