//! PostgreSQL's roles and databases as providers.
//!
//! Neither has tags, so the table `tenure_tags` holds them. A row counts only while a role or a
//! database has its OID and name, and the providers see nothing that lacks one.

use std::time::Duration;

use postgres_protocol::escape::{escape_identifier as quote, escape_literal as literal};
use postgres_protocol::password::scram_sha_256;
use tenure::create::{Abilities, ExternalId, Found, Provider, ProviderError, Request, Tags};
use tokio_postgres::error::Severity;
use tokio_postgres::{Client, NoTls};

use crate::operator::{Kind, Server, name_of};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS tenure_tags (oid oid, name name, tags jsonb, PRIMARY KEY (oid, name));
    CREATE OR REPLACE VIEW tenure_resources AS
    SELECT name || '/' || oid AS id, kind, oid, name, tags FROM tenure_tags NATURAL JOIN (
        SELECT 'Role' AS kind, oid, rolname AS name FROM pg_roles
        UNION ALL SELECT 'Database', oid, datname FROM pg_database) AS existing";
const TIDY: &str =
    "DELETE FROM tenure_tags WHERE (oid, name) NOT IN (SELECT oid, name FROM tenure_resources)";

/// One server's roles, or its databases.
#[derive(Clone, Debug)]
pub struct Postgres(tokio_postgres::Config, Kind);

impl Postgres {
    /// Connects, and makes the table of tags. No statement will run for longer than `timeout`.
    pub async fn open(url: &str, timeout: Duration) -> Result<Self, ProviderError> {
        let mut server = Self(url.parse()?, Kind::Role);
        server.0.options(format!("-c statement_timeout={}", timeout.as_millis()));
        server.lock().await?.batch_execute(SCHEMA).await?;
        Ok(server)
    }

    async fn connect(&self) -> Result<Client, ProviderError> {
        let (client, connection) = self.0.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// A connection beside which no replica changes anything, so a name keeps its meaning.
    async fn lock(&self) -> Result<Client, ProviderError> {
        let client = self.connect().await?;
        client.batch_execute("SELECT pg_advisory_lock(hashtext('tenure_tags'))").await?;
        Ok(client)
    }

    /// Runs a statement about a resource, unless that is gone.
    async fn change(&self, id: &ExternalId, statement: String) -> Result<(), ProviderError> {
        let client = self.lock().await?;
        match self.select(&client, Some(id), &Tags::new()).await?.len() {
            0 => Ok(()),
            _ => client.batch_execute(&statement).await.map_err(classify),
        }
    }

    async fn select(
        &self,
        client: &Client,
        id: Option<&ExternalId>,
        tags: &Tags,
    ) -> Result<Vec<Found<()>>, ProviderError> {
        let query = "SELECT id, tags::text FROM tenure_resources
                     WHERE kind = $1 AND id = coalesce($2, id) AND tags @> $3::text::jsonb";
        let (kind, tags) = (format!("{:?}", self.1), serde_json::to_string(tags)?);
        let rows = client.query(query, &[&kind, &id.map(ExternalId::as_str), &tags]).await?;
        let found = |id: &str, tags| Ok(Found::new(id, serde_json::from_str(tags)?, ()));
        rows.iter().map(|row| found(row.get(0), row.get(1))).collect()
    }
}

impl Provider for Postgres {
    /// The name of a database's owner.
    type Params = String;
    type Resource = ();

    fn abilities(&self) -> Abilities {
        Abilities::NONE.with_tags()
    }

    async fn create(&self, request: Request<String>) -> Result<ExternalId, ProviderError> {
        // PostgreSQL would cut a longer name short, and say nothing.
        if request.name.len() > 63 || request.name.contains('\0') {
            return Err(ProviderError::rejected("a name has at most 63 bytes, and no NUL"));
        }
        let (name, text) = (quote(&request.name), literal(&request.name));
        let tags = literal(&serde_json::to_string(&request.tags)?);
        let tag =
            |oid: &str| format!("INSERT INTO tenure_tags VALUES (({oid}), {text}, {tags}) RETURNING oid");
        let mut client = self.lock().await?;
        let oid: u32 = if self.1 == Kind::Role {
            let (both, oid) =
                (client.transaction().await?, format!("SELECT oid FROM pg_roles WHERE rolname = {text}"));
            both.batch_execute(&format!("CREATE ROLE {name} LOGIN")).await.map_err(classify)?;
            let oid = both.query_one(&tag(&oid), &[]).await?.get(0);
            both.commit().await.map(|()| oid)?
        } else {
            // No transaction can hold this create, so the tags go first, under the OID to come.
            let oid =
                (getrandom::u32().map_err(|it| ProviderError::rejected(it.to_string()))? >> 2) | 1 << 30;
            client.batch_execute(&format!("{TIDY}; {}", tag(&oid.to_string()))).await?;
            let create = format!("CREATE DATABASE {name} OWNER {} OID {oid}", quote(&request.params));
            client.batch_execute(&create).await.map(|()| oid).map_err(classify)?
        };
        Ok(format!("{}/{oid}", request.name).into())
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<()>>, ProviderError> {
        Ok(self.select(&self.connect().await?, Some(id), &Tags::new()).await?.pop())
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<()>>, ProviderError> {
        self.select(&self.connect().await?, None, tags).await
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        let statement = match (self.1, quote(name_of(id))) {
            (Kind::Role, name) => format!("DROP ROLE {name}; {TIDY}"),
            (Kind::Database, name) => format!("DROP DATABASE {name} WITH (FORCE)"),
        };
        self.change(id, statement).await
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        let update = "UPDATE tenure_tags SET tags = tags - $2::text[] WHERE name || '/' || oid = $1";
        self.connect().await?.execute(update, &[&id.as_str(), &names]).await?;
        Ok(())
    }
}

impl Server for Postgres {
    type Provider = Self;

    fn provider(&self, kind: Kind) -> Self {
        Self(self.0.clone(), kind)
    }

    async fn set_password(&self, role: &ExternalId, password: &str) -> Result<(), ProviderError> {
        // Only the hash reaches the server and its log.
        let (name, hash) = (quote(name_of(role)), literal(&scram_sha_256(password.as_bytes())));
        self.change(role, format!("ALTER ROLE {name} PASSWORD {hash}")).await
    }

    async fn make_private(self, database: ExternalId) -> Result<(), ProviderError> {
        let revoke = format!("REVOKE ALL ON DATABASE {} FROM PUBLIC", quote(name_of(&database)));
        self.provider(Kind::Database).change(&database, revoke).await
    }
}

/// Only the server's own word that a statement failed counts as a rejection.
fn classify(error: tokio_postgres::Error) -> ProviderError {
    match error.as_db_error().and_then(|it| it.parsed_severity()) {
        Some(Severity::Error) => ProviderError::rejected(error),
        _ => ProviderError::unknown(error),
    }
}
