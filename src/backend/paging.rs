//! Reads a whole list, a page at a time.

use std::collections::HashSet;
use std::time::Duration;

use super::{Error, ErrorKind, Item, ListRequest, Page, Source, UNPAGED_PATIENCE};
use crate::{Key, Object};

/// Folds every item of one whole, consistent list into a `T`. An item that does not decode is
/// among them, since it exists all the same. `timeout` is for each page.
///
/// Pages that outlast the server's history would do so at every try (kubernetes#98541), so when a
/// token expires this starts again with a fresh `T`, and asks for everything in one reply.
pub(crate) async fn list_all<S: Source, T: Default, E: From<Error>>(
    source: &S,
    mut page_size: u32,
    mut timeout: Duration,
    mut take: impl FnMut(&mut T, Item<S::Object>) -> Result<(), E>,
) -> Result<T, E> {
    let (mut found, mut progress, mut after) = (T::default(), Progress::default(), None);
    loop {
        let may_fall_back = after.is_some() && page_size != 0;
        let request = source.list(ListRequest::new(page_size, after.take()));
        let page = match Error::within(timeout, request).await {
            Err(error) if error.kind() == ErrorKind::Expired && may_fall_back => {
                (found, progress) = Default::default();
                (page_size, timeout) = (0, timeout.saturating_mul(UNPAGED_PATIENCE));
                continue;
            }
            page => page?,
        };
        progress.note(source, &page)?;
        for item in page.items {
            take(&mut found, item)?;
        }
        after = page.next;
        if after.is_none() {
            return Ok(found);
        }
    }
}

/// Refuses a list that would never end, as behind a proxy that drops the continue token.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    first_keys: HashSet<Key>,
    objects: usize,
    empty_in_a_row: usize,
}

impl Progress {
    const MOST_OBJECTS: usize = 10_000_000;
    const MOST_EMPTY_IN_A_ROW: usize = 1_000;

    /// Takes the next page of one list.
    pub(crate) fn note<S: Source>(
        &mut self,
        source: &S,
        page: &Page<S::Object>,
    ) -> Result<(), Error> {
        let refuse = |problem: String| {
            let message = format!("list {}: {problem}", source.describe());
            Err(Error::new(ErrorKind::Undecodable, message))
        };
        self.objects += page.items.len();
        if self.objects > Self::MOST_OBJECTS {
            return refuse(format!("it has over {} objects", Self::MOST_OBJECTS));
        }
        let Some(first) = page.items.first() else {
            self.empty_in_a_row += 1;
            if self.empty_in_a_row > Self::MOST_EMPTY_IN_A_ROW {
                let pages = Self::MOST_EMPTY_IN_A_ROW;
                return refuse(format!("over {pages} pages in a row are empty"));
            }
            return Ok(());
        };
        self.empty_in_a_row = 0;
        let key = (first.as_ref()).map_or_else(|it| it.key.clone(), Object::key);
        match self.first_keys.replace(key) {
            Some(key) => refuse(format!(
                "a second page starts at {key}; does a proxy drop the continue token?"
            )),
            None => Ok(()),
        }
    }
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;
    use crate::Resource;
    use crate::backend::{ContinueToken, Undecodable, Watch, WatchRequest};

    /// From a limit and a page's number: its names, of which `?` does not decode, and whether more
    /// follow. `None` is an expired token.
    #[derive(Clone)]
    struct Script(fn(u32, usize) -> Option<(&'static str, bool)>);

    impl Source for Script {
        type Object = Resource;

        fn describe(&self) -> String {
            "things".to_owned()
        }

        async fn list(&self, request: ListRequest) -> Result<Page<Resource>, Error> {
            let number = request.after.map_or(0, |it| it.as_str().parse().unwrap());
            let expired = Error::new(ErrorKind::Expired, "expired");
            let (names, more) = self.0(request.limit, number).ok_or(expired)?;
            let item = |name| match Key::cluster(name) {
                key if name == "?" => Err(Undecodable::new(key, "u".into(), "1".into(), "").into()),
                key => Ok(Resource::new(&key, ())),
            };
            let next = more.then(|| ContinueToken::new((number + 1).to_string()));
            let items = names.split_whitespace().map(item).collect();
            Ok(Page::new(items, "7".into(), next))
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<Resource>, Error> {
            std::future::pending().await
        }
    }

    /// The names, or the error.
    async fn read(script: Script) -> String {
        let take = |names: &mut String, item: Item<Resource>| {
            names.push_str(item.as_ref().map_or("?", Object::name));
            Ok::<_, Error>(())
        };
        let names = list_all(&script, 2, Duration::from_secs(1), take).await;
        names.unwrap_or_else(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_list_shows_every_item_past_an_empty_page() {
        let script = Script(|_, number| Some((["a ?", "", "b"][number], number < 2)));
        assert_eq!(read(script).await, "a?b");
    }

    #[tokio::test]
    async fn a_list_whose_token_expires_is_read_again_in_one_reply() {
        let slow = Script(|limit, number| match limit {
            0 => Some(("b c d", false)),
            _ => (number == 0).then_some(("a b", true)),
        });
        assert_eq!(read(slow).await, "bcd");
        let always_pages = Script(|_, number| (number == 0).then_some(("a b", true)));
        assert_eq!(read(always_pages).await, "expired");
    }

    #[tokio::test]
    async fn a_list_that_would_never_end_is_refused() {
        let error = read(Script(|_, number| Some((["a", "b"][number % 2], true)))).await;
        assert!(error.contains("a second page starts at a"), "{error}");
        let error = read(Script(|_, _| Some(("", true)))).await;
        assert!(error.contains("pages in a row are empty"), "{error}");
    }
}
