//! Heartbeat GC: many holders share one object, and collectors delete it once nobody uses it.
//!
//! # The story
//!
//! A holder publishes a reference, reads the object, creates it or clears its mark if need be, and
//! only then hands its caller a guard. A collector lists the objects and then the references. It
//! marks what is unreferenced, and deletes it in a later round if the mark has grown old. Each of
//! these is a request of its own, so anything can happen between any two of them.
//!
//! # The properties
//!
//! *In use means present*, *no leak*, *one per key* and *acquire finishes*. They are written out in
//! `properties.rs`, with a few lesser ones that keep the machines from wasting or misreporting work.
//!
//! # The assumptions
//!
//! One live process uses a holder's name, nobody else deletes its references, and the references of
//! a holder that never returns go with their owner. Our holders need no assumption about time.
//! Cilium's agents do, and `heartbeat/stock-agents` states it.
//!
//! # The files
//!
//! | file | what it holds |
//! | --- | --- |
//! | `setup.rs`, `scenario.rs` | who runs, and what callers, owners and finalizers can do |
//! | `api.rs`, `words.rs` | what each request does to the API server, and how a story tells it |
//! | `holder.rs`, `collector.rs` | the production machines, wired up as their drivers wire them |
//! | `cilium/` | Cilium's agent and operator, as small machines |
//! | `incidents.rs`, `safeguards.rs` | the checks that are expected to fail |

mod api;
mod cache;
mod cilium;
mod collector;
mod holder;
mod incidents;
mod properties;
mod safeguards;
mod scenario;
mod setup;
mod words;

use self::api::Mark;
use self::setup::{Delays, Heartbeat, Holders, Obstacle};
use crate::{Check, Depth};

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let mut checks = models(u8::from(depth == Depth::Deep));
    checks.extend(incidents::checks());
    checks.extend(safeguards::checks());
    checks
}

/// `more` is one for the larger bounds, and otherwise zero.
fn models(more: u8) -> Vec<Check> {
    let base = Heartbeat::default();
    vec![
        Check::model(
            "heartbeat/one-holder",
            Heartbeat {
                acquires: 2,
                faults: 2 + more,
                ..base
            },
        )
        .about("One holder acquires, cancels and releases under a collector, with every fault."),
        Check::model(
            "heartbeat/slow-replies",
            Heartbeat {
                acquires: 2,
                faults: 1 + more,
                slow_replies: true,
                ..base
            },
        )
        .about("Callers, the cache and the clock move while an answer is on its way back."),
        Check::model(
            "heartbeat/two-holders",
            Heartbeat {
                holders: Holders::Ours(2),
                acquires: 2,
                faults: 1 + more,
                sources: 2,
                pods_die: true,
                ..base
            },
        )
        .about(
            "Two holders share the object, through references of two kinds. One may die for good.",
        ),
        Check::model(
            "heartbeat/two-collectors",
            Heartbeat {
                collectors: 2,
                skew: 1,
                acquires: 1 + more,
                faults: 1,
                ..base
            },
        )
        .about("Two collectors run at once, with clocks further apart than the timeout."),
        Check::model(
            "heartbeat/two-by-two",
            Heartbeat {
                holders: Holders::Ours(2),
                collectors: 2,
                acquires: 2,
                faults: more,
                ..base
            },
        )
        .about("Two holders race two collectors."),
        Check::model(
            "heartbeat/finalizers",
            Heartbeat {
                acquires: 2,
                faults: more,
                finalizers: true,
                audited: true,
                ..base
            },
        )
        .about("Objects and references linger after their delete, until a finalizer is removed."),
        Check::model(
            "heartbeat/rounds",
            Heartbeat {
                acquires: 1 + more,
                faults: 1 + more,
                initial: &[Some(Mark::None), Some(Mark::Garbled), Some(Mark::Future)],
                audited: true,
                restarts: true,
                ..base
            },
        )
        .about(
            "A collector that restarts as often as it likes mends bad marks, waits out the \
             timeout, reports truly and cleans up after each delete.",
        ),
        Check::model(
            "heartbeat/two-keys",
            Heartbeat {
                keys: 2,
                acquires: 1 + more,
                faults: 0,
                ..base
            },
        )
        .about("One holder and one round serve two objects."),
        Check::model(
            "heartbeat/refused-object",
            Heartbeat::with_obstacle(Obstacle::Refused),
        )
        .about("Every write to one object is refused, and the other is collected all the same."),
        Check::model(
            "heartbeat/undecodable-object",
            Heartbeat::with_obstacle(Obstacle::Undecodable),
        )
        .about("An object that cannot be decoded is left alone, and the other is collected."),
        Check::model(
            "heartbeat/dry-run",
            Heartbeat {
                dry_run: true,
                faults: more,
                initial: &[Some(Mark::None), Some(Mark::At(crate::NOW))],
                ..base
            },
        )
        .about("A dry run says what it would delete, and writes nothing."),
        Check::model(
            "heartbeat/stock-agents",
            Heartbeat {
                acquires: 1 + more,
                faults: more,
                ..Heartbeat::with_stock_agent(Delays::ONE_EACH, 1, 4)
            },
        )
        .about("Cilium's agent takes the object from its cache, and publishes afterwards."),
        Check::model(
            "heartbeat/stock-agents-faults",
            Heartbeat {
                holders: Holders::stock(1 + usize::from(more)),
                acquires: 2,
                faults: 1,
                ..Heartbeat::with_stock_agent(
                    Delays {
                        publish: 1,
                        ..Delays::NONE
                    },
                    0,
                    1,
                )
            },
        )
        .about("Cilium's agents again, with faults, and a tick in which to publish."),
    ]
}
