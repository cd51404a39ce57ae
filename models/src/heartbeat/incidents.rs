//! Cilium's algorithms, against the same properties.
//!
//! In cilium/cilium#26514 a few identities stayed for days after their pods were gone, and the logs
//! showed a delete followed within milliseconds by an upsert. The report names no confirmed cause.
//! `lifesign-race` and `recreate-loop` model its two hypotheses: what they show is a result about
//! these models, and not upstream's verdict.

use super::api::Mark;
use super::cilium::{Keeps, ReferenceCache};
use super::properties::{IN_USE_MEANS_PRESENT, NO_LEAK};
use super::setup::{Heartbeat, Holders};
use crate::Check;

const RELEASE_ON_DROP: &str = "Our holder's claim is released when the acquire's future is dropped, \
    and a holder touches the object only while a caller waits for it.";

pub(super) fn checks() -> Vec<Check> {
    vec![
        recreate_loop(),
        unmark_loop(),
        lifesign_race(),
        stale_references(),
        restart_starvation(),
    ]
}

fn cilium() -> Heartbeat {
    Heartbeat {
        holders: Holders::stock(1),
        operator: Some(ReferenceCache::Lags),
        initial: &[Some(Mark::None)],
        ..Heartbeat::default()
    }
}

fn lost_release(name: &str, world: Heartbeat, keeps: Keeps) -> Check {
    let with = |holders| Heartbeat { holders, ..world };
    let agent = |loses_releases| {
        with(Holders::Stock {
            count: 1,
            loses_releases,
            keeps,
        })
    };
    Check::incident(name, agent(true), NO_LEAK)
        .prevented_by(RELEASE_ON_DROP)
        .control("with no release lost", agent(false))
        .control("with our holder", with(Holders::Ours(1)))
}

fn recreate_loop() -> Check {
    lost_release("heartbeat/recreate-loop", cilium(), Keeps::Present)
        .about("A cancelled acquire keeps its count, and the agent recreates what it holds.")
}

fn unmark_loop() -> Check {
    let world = Heartbeat {
        operator: None,
        ..cilium()
    };
    lost_release("heartbeat/unmark-loop", world, Keeps::PresentAndUnmarked).about(
        "The same lost release, under our collector: the agent clears each mark. No collector can \
         cure it.",
    )
}

fn lifesign_race() -> Check {
    let world = Heartbeat {
        acquires: 2,
        initial: &[None, Some(Mark::None)],
        ..cilium()
    };
    Check::model("heartbeat/lifesign-race", world).about(
        "The operator's round and its event handler race on the table of life signs. A stray sign \
         grows old like any other, so the race delays a delete and leaks nothing.",
    )
}

fn stale_references() -> Check {
    let with = |operator| Heartbeat {
        holders: Holders::Ours(1),
        operator,
        ..cilium()
    };
    let lags = with(Some(ReferenceCache::Lags));
    Check::incident("heartbeat/stale-references", lags, IN_USE_MEANS_PRESENT)
        .about("The operator trusts its cache of the references (deduced from Cilium's source).")
        .prevented_by(
            "Our collector lists the references from the server, after it has seen the mark.",
        )
        .control(
            "with a cache that never lags",
            with(Some(ReferenceCache::NeverLags)),
        )
        .control("with our collector", with(None))
}

fn restart_starvation() -> Check {
    let world = Heartbeat {
        restarts: true,
        ..cilium()
    };
    let steady = Heartbeat {
        restarts: false,
        ..world
    };
    let ours = Heartbeat {
        operator: None,
        ..world
    };
    Check::incident("heartbeat/restart-starvation", world, NO_LEAK)
        .about(
            "Life signs live in memory, and the operator keeps restarting (cilium/cilium#28339).",
        )
        .prevented_by("Our collector keeps its progress in the mark, and runs a round at start-up.")
        .control("with no restarts", steady)
        .control("with our collector", ours)
}
