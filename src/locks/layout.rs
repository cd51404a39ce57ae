//! The keys of locks, as bytes: `NAME/LEASEHEX-SEQ` for ours, and `NAME/LEASEHEX` for etcd's own.

use super::machine::{AcquisitionId, Layout, Parts, Ticket};
use crate::backend::kv::LeaseId;

impl Layout for Vec<u8> {
    fn join(queue: &Self, ticket: Ticket) -> Self {
        [
            queue,
            format!("{}-{}", ticket.lease, ticket.id.0).as_bytes(),
        ]
        .concat()
    }

    fn split(&self) -> Option<Parts<Self>> {
        let slash = self.iter().rposition(|byte| *byte == b'/')?;
        let (queue, last) = self.split_at(slash + 1);
        let last = str::from_utf8(last).ok()?;
        let (lease, id) = match last.split_once('-') {
            Some((lease, id)) => (lease, Some(AcquisitionId(number(id, 10)?))),
            None => (last, None),
        };
        Some(Parts {
            queue: queue.to_vec(),
            lease: LeaseId::new(number(lease, 16)?),
            id,
        })
    }
}

fn number(digits: &str, radix: u32) -> Option<u64> {
    let unsigned = !digits.starts_with('+');
    u64::from_str_radix(digits, radix).ok().filter(|_| unsigned)
}

/// A key or a value for a person to read.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// [`text`], for a derived `Debug`.
pub(super) fn show(bytes: &[u8], f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
    write!(f, "{:?}", text(bytes))
}
