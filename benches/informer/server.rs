//! Replays the same story to each client: a list, an update of every object in a random order, a
//! 410, a list in which a tenth have changed, and one last event.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::objects::{Sample, renderer};

const HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\n\r\n";
const EXPIRED: &str = concat!(
    r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","#,
    r#""message":"too old","reason":"Expired","code":410}}"#,
    "\n"
);
const PAGE_SIZE: usize = 500;
/// The versions of the two lists. The updates follow the first, and the last event the second.
pub const FIRST_LIST: usize = 10_000_000;
pub const SECOND_LIST: usize = 20_000_000;

struct Story {
    lists: [Vec<String>; 2],
    watches: [String; 2],
    /// Which list is served.
    act: AtomicUsize,
}

/// Serves until the process ends.
pub fn serve<K: Sample>(listener: &TcpListener, count: usize) {
    let object = renderer::<K>(true);
    let kind = |suffix| format!(r#""kind":"{}{suffix}","apiVersion":"v1""#, K::kind(&()));
    let event = |object: String| {
        let (kind, rest) = (kind(""), &object[1..]);
        format!("{{\"type\":\"MODIFIED\",\"object\":{{{kind},{rest}}}\n")
    };
    let list = |version: usize, versions: &[usize]| {
        let page = |start: usize| {
            let end = count.min(start + PAGE_SIZE);
            let items: Vec<_> = (start..end).map(|it| object(it, versions[it])).collect();
            let next = if end < count {
                end.to_string()
            } else {
                String::new()
            };
            let metadata = format!(r#"{{"resourceVersion":"{version}","continue":"{next}"}}"#);
            let (kind, items) = (kind("List"), items.join(","));
            format!(r#"{{{kind},"metadata":{metadata},"items":[{items}]}}"#)
        };
        (0..count).step_by(PAGE_SIZE).map(page).collect()
    };
    let mut versions: Vec<_> = (0..count).map(|it| FIRST_LIST - count + it).collect();
    let first = list(FIRST_LIST, &versions);
    let mut order: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut updates = String::new();
    for (number, version) in order.into_iter().zip(FIRST_LIST + 1..) {
        versions[number] = version;
        updates += &event(object(number, version));
    }
    (versions.iter_mut().step_by(10)).for_each(|version| *version += count);
    let story = &Story {
        lists: [first, list(SECOND_LIST, &versions)],
        watches: [updates, event(object(0, SECOND_LIST + 1))],
        act: AtomicUsize::new(0),
    };
    std::thread::scope(|scope| {
        for stream in listener.incoming() {
            scope.spawn(move || story.converse(stream?));
        }
    });
}

impl Story {
    fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut lines = BufReader::new(stream.try_clone()?).lines();
        while let Some(request) = lines.next().transpose()? {
            while lines.next().transpose()?.is_some_and(|it| !it.is_empty()) {}
            let parameter = |name| {
                request
                    .split(['?', '&', ' '])
                    .find_map(|it| it.strip_prefix(name))
            };
            stream.write_all(HEAD)?;
            if parameter("watch=").is_some() {
                self.watch(
                    &mut stream,
                    parameter("resourceVersion=") == Some(&SECOND_LIST.to_string()),
                )?;
            } else {
                let start = parameter("continue=").map_or(0, |it| it.parse().unwrap());
                send(
                    &mut stream,
                    &self.lists[self.act.load(Ordering::SeqCst)][start / PAGE_SIZE],
                )?;
            }
            stream.write_all(b"0\r\n\r\n")?;
        }
        Ok(())
    }

    fn watch(&self, stream: &mut TcpStream, is_last: bool) -> io::Result<()> {
        // The pauses keep one phase's work out of the next one's figures.
        let pause = || std::thread::sleep(Duration::from_millis(300));
        self.act.store(usize::from(!is_last), Ordering::SeqCst);
        pause();
        send(stream, &self.watches[usize::from(is_last)])?;
        pause();
        send(stream, EXPIRED)
    }
}

fn send(stream: &mut TcpStream, body: &str) -> io::Result<()> {
    body.as_bytes().chunks(1 << 15).try_for_each(|chunk| {
        stream.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
    })
}
