//! EC2's route tables as a provider.

use aws_config::ConfigLoader;
use aws_config::retry::RetryConfig;
use aws_sdk_ec2::Client;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::types::{Filter, ResourceType, RouteTable, Tag, TagSpecification};
use aws_smithy_http_client::tls;
use tenure::create::{Abilities, ExternalId, Found, Provider, ProviderError, Request, Tags};

const NOT_FOUND: &str = "InvalidRouteTableID.NotFound";

/// The route tables of one account and region. A create's parameter is the VPC's ID.
#[derive(Clone, Debug)]
pub struct RouteTables {
    client: Client,
    client_token: bool,
}

/// A client that sends each request once. With the SDK's retries, a rejection could hide an earlier
/// send that made a table.
pub async fn client(loader: ConfigLoader) -> Client {
    let tls = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(tls)
        .build_https();
    Client::new(
        &loader
            .http_client(http)
            .retry_config(RetryConfig::disabled())
            .load()
            .await,
    )
}

impl RouteTables {
    /// Without `client_token` it relies on tags alone, and the SDK fills in a random token.
    pub fn new(client: Client, client_token: bool) -> Self {
        Self {
            client,
            client_token,
        }
    }
}

impl Provider for RouteTables {
    type Params = String;
    /// The ID of the table's VPC.
    type Resource = String;

    fn abilities(&self) -> Abilities {
        let tags = Abilities::NONE.with_tags();
        if self.client_token {
            tags.with_token()
        } else {
            tags
        }
    }

    async fn create(&self, request: Request<String>) -> Result<ExternalId, ProviderError> {
        let tags = (request.tags.into_iter())
            .map(|(name, value)| Tag::builder().key(name).value(value).build());
        let tags = TagSpecification::builder()
            .resource_type(ResourceType::RouteTable)
            .set_tags(Some(tags.collect()));
        let create = (self.client.create_route_table())
            .vpc_id(request.params)
            .set_client_token(self.client_token.then_some(request.token))
            .tag_specifications(tags.build());
        let table = create.send().await.map_err(classify)?.route_table;
        let id = table.and_then(|table| table.route_table_id);
        id.map(ExternalId::from)
            .ok_or_else(|| ProviderError::unknown("the reply has no table ID"))
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<String>>, ProviderError> {
        match self
            .client
            .describe_route_tables()
            .route_table_ids(id.as_str())
            .send()
            .await
        {
            Ok(reply) => Ok(reply.route_tables.into_iter().flatten().find_map(found)),
            Err(error) if error.code() == Some(NOT_FOUND) => Ok(None),
            Err(error) => Err(classify(error)),
        }
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        match self
            .client
            .delete_route_table()
            .route_table_id(id.as_str())
            .send()
            .await
        {
            Err(error) if error.code() != Some(NOT_FOUND) => Err(classify(error)),
            _ => Ok(()),
        }
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<String>>, ProviderError> {
        let filter = |(name, value)| {
            Filter::builder()
                .name(format!("tag:{name}"))
                .values(value)
                .build()
        };
        let filters = (!tags.is_empty()).then(|| tags.iter().map(filter).collect());
        let pages = self
            .client
            .describe_route_tables()
            .set_filters(filters)
            .into_paginator();
        let tables = pages.items().send().try_collect().await.map_err(classify)?;
        Ok(tables.into_iter().filter_map(found).collect())
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        let tags = names.iter().map(|name| Tag::builder().key(*name).build());
        let untag = self
            .client
            .delete_tags()
            .resources(id.as_str())
            .set_tags(Some(tags.collect()));
        untag.send().await.map(drop).map_err(classify)
    }
}

fn found(table: RouteTable) -> Option<Found<String>> {
    let tags = table.tags.into_iter().flatten();
    let tags = tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
    Some(Found::new(
        table.route_table_id?,
        tags.collect(),
        table.vpc_id.unwrap_or_default(),
    ))
}

/// Only EC2's own word that it refused a request counts as a rejection.
fn classify<E>(error: SdkError<E>) -> ProviderError
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    let Some(code) = error.code() else {
        return ProviderError::unknown(error);
    };
    let message = format!("{code}: {}", error.message().unwrap_or("no message"));
    let client_error = error
        .raw_response()
        .is_some_and(|reply| reply.status().is_client_error());
    if code == "RequestLimitExceeded" {
        ProviderError::rejected(message).with_retry_after(std::time::Duration::from_secs(1))
    } else if client_error && !code.starts_with("RequestTimeout") {
        ProviderError::rejected(message)
    } else {
        ProviderError::unknown(message)
    }
}
