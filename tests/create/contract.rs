//! The provider contract, against providers that keep it and providers that do not.

use std::sync::{Arc, Mutex};

use tenure::backend::memory::Fault;
use tenure::create::contract::{Clause, check};
use tenure::create::memory::{Call, Cloud};
use tenure::create::*;
use tokio::time::{Instant, sleep};

use crate::fixture::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    /// The tags come by a second request.
    TagsLater,
    ForgetsDeletedTokens,
    IgnoresDelete,
    IgnoresUntag,
}

/// Claims abilities that its cloud may lack.
struct Claimant {
    cloud: Cloud,
    claims: Abilities,
    flaw: Flaw,
    /// While this is set, listings show no tags.
    tagging: Arc<Mutex<bool>>,
}

impl Claimant {
    fn new(has: Abilities, claims: Abilities, flaw: Flaw) -> Self {
        Self {
            cloud: Cloud::new(has),
            claims,
            flaw,
            tagging: Arc::default(),
        }
    }
}

impl Provider for Claimant {
    type Params = String;
    type Resource = String;

    fn abilities(&self) -> Abilities {
        self.claims
    }

    async fn create(&self, mut request: Request<String>) -> Result<ExternalId, ProviderError> {
        if self.flaw == Flaw::ForgetsDeletedTokens {
            request.token += &self.cloud.calls(Call::Delete).to_string();
        }
        let id = self.cloud.create(request).await?;
        if self.flaw == Flaw::TagsLater {
            *self.tagging.lock().unwrap() = true;
            sleep(SECOND / 1000).await;
            *self.tagging.lock().unwrap() = false;
        }
        Ok(id)
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<String>>, ProviderError> {
        self.cloud.read(id).await
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        match self.flaw {
            Flaw::IgnoresDelete => Ok(()),
            _ => self.cloud.delete(id).await,
        }
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<String>>, ProviderError> {
        let mut listed = self.cloud.list(tags).await?;
        if *self.tagging.lock().unwrap() {
            listed.iter_mut().for_each(|found| found.tags.clear());
        }
        Ok(listed)
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        match self.flaw {
            Flaw::IgnoresUntag => Ok(()),
            _ => self.cloud.untag(id, names).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_honest_provider_passes_and_keeps_only_what_was_there() {
    for abilities in ABLE
        .into_iter()
        .chain([Abilities::NONE, NAME.with_tags().with_token()])
    {
        for lag in [std::time::Duration::ZERO, GRACE] {
            let cloud = Cloud::new(abilities);
            cloud.insert(Tags::new(), "theirs".to_owned());
            let before = cloud.resources();
            cloud.set_lag(lag);
            let result = check(&cloud, "vpc-1".into(), &Config::default()).await;
            assert!(result.is_ok(), "{abilities:?}, {lag:?}: {result:?}");
            assert_eq!(cloud.resources(), before);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_false_claim_is_named_and_nothing_is_left_behind() {
    for (has, claims, flaw, clause) in [
        (TAGS, TAGS.with_token(), Flaw::None, Clause::Token),
        (
            TOKEN,
            TOKEN,
            Flaw::ForgetsDeletedTokens,
            Clause::TokenAfterDelete,
        ),
        (TOKEN, NAME, Flaw::None, Clause::Name),
        (TOKEN, TAGS, Flaw::None, Clause::Tags),
        (TAGS, TAGS, Flaw::TagsLater, Clause::Tags),
        (TAGS, TAGS, Flaw::IgnoresUntag, Clause::Untag),
    ] {
        let provider = Claimant::new(has, claims, flaw);
        let violation = check(&provider, "vpc-1".into(), &Config::default())
            .await
            .unwrap_err();
        assert_eq!(violation.clause, clause, "{flaw:?}: {violation}");
        assert_eq!(provider.cloud.resources(), [], "{flaw:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_deleted_is_listed_for_a_person() {
    let provider = Claimant::new(TAGS, TAGS, Flaw::IgnoresDelete);
    let violation = check(&provider, "vpc-1".into(), &Config::default())
        .await
        .unwrap_err();
    assert_eq!(violation.clause, Clause::Delete);
    assert!(
        violation.to_string().ends_with("delete resource-1 by hand"),
        "{violation}"
    );
}

#[tokio::test(start_paused = true)]
async fn reads_that_lag_past_the_grace_period_are_a_violation() {
    let cloud = Cloud::new(TOKEN);
    cloud.set_lag(GRACE + 10 * SECOND);
    let violation = check(&cloud, "vpc-1".to_owned(), &Config::default())
        .await
        .unwrap_err();
    assert_eq!(violation.clause, Clause::Read);
    assert_eq!(cloud.resources(), []);
}

#[tokio::test(start_paused = true)]
async fn a_create_whose_reply_is_lost_is_cleaned_up_by_its_tags() {
    let (cloud, start) = (Cloud::new(TAGS), Instant::now());
    cloud.inject(Call::Create, 1, Fault::LoseReply);
    let violation = check(&cloud, "vpc-1".to_owned(), &Config::default())
        .await
        .unwrap_err();
    assert_eq!(violation.clause, Clause::Calls);
    assert!(start.elapsed() >= GRACE);
    assert_eq!(cloud.resources(), []);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_cuts_tags_passes_only_with_portable_ones() {
    let (provider, config) = (crate::quirky::Quirky::cutting_tags(), Config::default());
    let violation = check(&provider, String::new(), &config).await.unwrap_err();
    assert_eq!(violation.clause, Clause::Tags);
    assert!(violation.to_string().contains("Portable"), "{violation}");
    let portable = config.with_tag_style(TagStyle::Portable);
    check(&provider, String::new(), &portable).await.unwrap();
    assert_eq!(provider.cloud.resources(), []);
}
