use std::collections::BTreeMap;

use crate::{Object, OwnerReference, Uid, Version};

impl<K: kube::Resource + Clone + Send + Sync + 'static> Object for K {
    fn name(&self) -> &str {
        text(&self.meta().name)
    }

    fn namespace(&self) -> Option<&str> {
        self.meta().namespace.as_deref()
    }

    fn uid(&self) -> Uid {
        text(&self.meta().uid).into()
    }

    fn version(&self) -> Version {
        text(&self.meta().resource_version).into()
    }

    fn label(&self, name: &str) -> Option<&str> {
        entry(&self.meta().labels, name)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        entry(&self.meta().annotations, name)
    }

    fn finalizers(&self) -> &[String] {
        self.meta().finalizers.as_deref().unwrap_or_default()
    }

    fn owners(&self) -> Vec<OwnerReference> {
        let owners = self.meta().owner_references.iter().flatten();
        owners
            .map(|owner| OwnerReference {
                api_version: owner.api_version.clone(),
                kind: owner.kind.clone(),
                name: owner.name.clone(),
                uid: owner.uid.as_str().into(),
                controller: owner.controller,
                block_owner_deletion: owner.block_owner_deletion,
            })
            .collect()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn entry<'a>(map: &'a Option<BTreeMap<String, String>>, name: &str) -> Option<&'a str> {
    map.as_ref()?.get(name).map(String::as_str)
}
