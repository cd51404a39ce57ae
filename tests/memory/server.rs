//! The pure server against the plainest account of it: a full copy of every state.

use std::collections::BTreeMap;
use std::ops::Bound;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenure::Version;
use tenure::backend::server::{Body, Refusal, Server};
use tenure::backend::{Preconditions, Propagation};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Held {
    No,
    ByFinalizer,
    ByPolicy,
}

impl Body for Held {
    fn has_finalizers(&self) -> bool {
        *self != Self::No
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        if (*self, propagation) == (Self::ByPolicy, Propagation::Background) {
            *self = Self::No;
        }
    }
}

#[test]
fn preconditions_name_one_object_at_one_version() {
    let mut server = Server::<u8, u8>::default();
    let first = server.create(0, 0).unwrap();
    assert_eq!(server.create(0, 0), Err(Refusal::AlreadyExists));
    assert_eq!(
        server.update(&0, &first.unchanged(), |_| {}).as_ref(),
        Ok(&first)
    );
    server
        .update(&0, &first.unchanged(), |body| *body = 1)
        .unwrap();
    assert_eq!(
        server.update(&0, &first.unchanged(), |_| {}),
        Err(Refusal::Conflict)
    );

    let same_uid = Preconditions::uid(first.uid);
    assert_eq!(
        server.delete(&0, &same_uid, Propagation::Background),
        Ok(None)
    );
    assert_eq!(
        server.delete(&0, &same_uid, Propagation::Background),
        Err(Refusal::NotFound)
    );
    server.create(0, 0).unwrap();
    assert_eq!(
        server.delete(&0, &same_uid, Propagation::Background),
        Err(Refusal::Conflict)
    );
}

#[test]
fn a_finalizer_holds_a_deleted_object_until_it_is_removed() {
    let (mut server, any) = (Server::default(), Preconditions::default());
    server.create(0, Held::ByFinalizer).unwrap();
    let held = server
        .delete(&0, &any, Propagation::Background)
        .unwrap()
        .unwrap();
    assert!(held.deleting);
    assert_eq!(
        server.delete(&0, &any, Propagation::Background),
        Ok(Some(held))
    );
    server.update(&0, &any, |body| *body = Held::No).unwrap();
    assert_eq!(server.get(&0), None);
}

#[test]
fn a_delete_that_takes_the_last_finalizer_away_passes_no_version_precondition() {
    let mut server = Server::default();
    let object = server.create(0, Held::ByPolicy).unwrap();
    let mut delete = |preconditions| server.delete(&0, &preconditions, Propagation::Background);
    assert_eq!(delete(object.unchanged()), Err(Refusal::Conflict));
    assert_eq!(delete(Preconditions::uid(object.uid)), Ok(None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_version_lists_as_it_was_and_replays_to_the_present(
        writes in prop::collection::vec((0..4u8, any::<Option<bool>>()), 0..24),
        forgotten in 0..8usize,
        start in 0..4u8,
    ) {
        let (mut server, any) = (Server::<u8, u8>::default(), Preconditions::default());
        let mut states = vec![(server.version(), BTreeMap::new())];
        for (key, value) in writes {
            _ = match (value.map(u8::from), server.get(&key)) {
                (Some(value), None) => server.create(key, value).map(drop),
                (Some(value), Some(_)) => server.update(&key, &any, |body| *body = value).map(drop),
                (None, _) => server.delete(&key, &any, Propagation::Background).map(drop),
            };
            states.push((server.version(), server.objects().clone()));
        }
        states.dedup();
        let forgotten = forgotten.min(states.len() - 1);
        server.compact(&states[forgotten].0);

        for (version, _) in &states[..forgotten] {
            prop_assert_eq!(server.changes_after(version).err(), Some(Refusal::Expired));
            prop_assert_eq!(server.list(version, Bound::Unbounded).err(), Some(Refusal::Expired));
        }
        for (version, mut objects) in states.split_off(forgotten) {
            let listed = server.list(&version, Bound::Excluded(&start)).unwrap();
            prop_assert!(listed.eq(objects.range(start + 1..)));
            for change in server.changes_after(&version).unwrap() {
                prop_assert_eq!(&objects.remove(&change.key), &change.before);
                objects.extend(change.after.clone().map(|after| (change.key, after)));
            }
            prop_assert_eq!(&objects, server.objects());
        }
        let ahead = Version::from("99");
        prop_assert_eq!(server.list(&ahead, Bound::Unbounded).err(), Some(Refusal::VersionTooLarge));
    }
}
