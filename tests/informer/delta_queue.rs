use tenure::informer::DeltaQueue;
use tenure::{Resource, Version};

use crate::support::*;

fn widget(name: &str, uid: &str, size: u32) -> Widget {
    let transforms = 0;
    let mut widget = Resource::new(&key(name), Body { size, transforms });
    widget.metadata.uid = uid.into();
    widget.metadata.resource_version = size.to_string().as_str().into();
    widget
}

fn popped(queue: &DeltaQueue<Widget>) -> String {
    let words: Vec<_> = std::iter::from_fn(|| queue.try_pop())
        .map(in_words)
        .collect();
    words.join(" ")
}

#[test]
fn a_replace_buries_what_still_waits_at_its_newest_state() {
    let queue = DeltaQueue::new();
    queue.replace([widget("a", "1", 1)]);
    assert_eq!(popped(&queue), "+a1 synced");
    queue.update(widget("a", "1", 2));
    queue.add(widget("b", "2", 3));
    queue.replace([]);
    assert_eq!(popped(&queue), "a1>2 +b3 ?a2 ?b3");
}

#[test]
fn whatever_is_pushed_comes_out_well_formed() {
    let queue = DeltaQueue::new();
    queue.delete(widget("a", "1", 1));
    queue.update(widget("a", "1", 2));
    queue.add(widget("a", "1", 2));
    queue.update(widget("a", "2", 3));
    queue.delete(widget("a", "2", 4));
    queue.delete(widget("a", "2", 4));
    assert_eq!(popped(&queue), "+a2 ?a2 +a3 -a4");
}

#[test]
fn objects_without_versions_are_never_taken_for_unchanged() {
    let queue = DeltaQueue::new();
    for size in [1, 2] {
        let mut widget = widget("a", "", size);
        widget.metadata.resource_version = Version::default();
        queue.add(widget);
    }
    assert_eq!(popped(&queue), "+a1 a1>2");
}

#[test]
fn a_resync_passes_over_keys_that_have_an_event_waiting() {
    let queue = DeltaQueue::new();
    queue.add(widget("a", "1", 1));
    assert_eq!(popped(&queue), "+a1");
    queue.add(widget("b", "2", 2));
    queue.resync();
    queue.resync();
    assert_eq!(popped(&queue), "+b2 a1>1");
}
