//! The names of the annotations and the finalizer.

const DOMAIN: &str = "tenure.dev";

#[derive(Clone, Debug)]
pub struct Keys {
    /// Both the annotation that holds the record, and the finalizer.
    pub record: String,
    pub external_name: String,
    pub paused: String,
    pub confirm_absent: String,
    /// Where the record was, if the author has moved to a domain of their own.
    pub former_record: Option<String>,
    /// Where it was, if the author has given a slot to a creator that had none.
    pub slotless_records: Vec<String>,
}

impl Keys {
    pub const DOMAIN: &str = DOMAIN;

    pub fn new(domain: &str, slot: Option<&str>) -> Self {
        let suffix = slot.map(|slot| format!(".{slot}")).unwrap_or_default();
        Self {
            record: format!("{domain}/create{suffix}"),
            external_name: format!("{domain}/external-name{suffix}"),
            paused: format!("{domain}/paused"),
            confirm_absent: format!("{domain}/confirm-absent{suffix}"),
            slotless_records: Vec::from_iter(
                slot.iter()
                    .flat_map(|_| [domain, DOMAIN].map(|it| format!("{it}/create"))),
            ),
            former_record: (domain != DOMAIN).then(|| format!("{DOMAIN}/create{suffix}")),
        }
    }
}
