//! Gives moto the faults of the real EC2: reads that lag, and replies that never come.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

const NOT_FOUND: &str = "<Response><Errors><Error><Code>InvalidRouteTableID.NotFound</Code>\
    <Message>The route table does not exist</Message></Error></Errors></Response>";
const NO_TABLES: &str =
    "<DescribeRouteTablesResponse><routeTableSet/></DescribeRouteTablesResponse>";
const SERVER_ERROR: &str = "<Response><Errors><Error><Code>InternalError</Code>\
    <Message>An internal error has occurred</Message></Error></Errors></Response>";

/// What becomes of a CreateRouteTable.
#[derive(Clone, Debug)]
pub enum Fate {
    /// It lands, and the connection is closed.
    DropReply,
    /// It lands, and the answer is a 500, which the SDK would retry.
    ServerError,
    /// It lands, and is never answered.
    HoldReply,
    /// It lands, and is answered when the test says so.
    DelayReply(Arc<Notify>),
    DropRequest,
}

#[derive(Default)]
pub struct State {
    pub lag: Duration,
    /// For the next creates, last first.
    pub fates: Vec<Fate>,
    /// The body of each create that reached moto.
    pub creates: Vec<String>,
    pub lagged_reads: usize,
    tables: Vec<Table>,
}

struct Table {
    id: String,
    uid: String,
    created: Instant,
}

pub struct Proxy {
    pub address: SocketAddr,
    pub url: String,
    pub state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(moto: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("http://{address}");
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, moto, Arc::clone(&shared)));
            }
        });
        Self {
            address,
            url,
            state,
            task,
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Serves one request, and closes the connection.
async fn relay(
    client: TcpStream,
    moto: SocketAddr,
    state: Arc<Mutex<State>>,
) -> std::io::Result<()> {
    let mut client = BufReader::new(client);
    let (mut head, mut length) = (String::new(), 0);
    loop {
        let mut line = String::new();
        if client.read_line(&mut line).await? <= 2 {
            break;
        }
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        }
        head += &line;
    }
    let mut body = vec![0; length];
    client.read_exact(&mut body).await?;
    let body = String::from_utf8(body).unwrap();

    let creates = field(&body, "Action") == Some("CreateRouteTable");
    let fate = if creates {
        state.lock().unwrap().fates.pop()
    } else {
        None
    };
    if head.is_empty() || matches!(fate, Some(Fate::DropRequest)) {
        return Ok(());
    }
    let lagging = if creates {
        None
    } else {
        state.lock().unwrap().lagging_reply(&body)
    };
    if let Some(reply) = lagging {
        return client.write_all(reply.as_bytes()).await;
    }

    let mut server = TcpStream::connect(moto).await?;
    server
        .write_all(format!("{head}connection: close\r\n\r\n{body}").as_bytes())
        .await?;
    let mut reply = String::new();
    server.read_to_string(&mut reply).await?;
    if creates {
        state.lock().unwrap().note_create(body, &reply);
    }
    match fate {
        None => client.write_all(reply.as_bytes()).await,
        Some(Fate::DelayReply(release)) => {
            release.notified().await;
            client.write_all(reply.as_bytes()).await
        }
        Some(Fate::ServerError) => {
            client
                .write_all(response(500, SERVER_ERROR).as_bytes())
                .await
        }
        Some(Fate::HoldReply) => client.read_to_end(&mut Vec::new()).await.map(drop),
        Some(Fate::DropReply | Fate::DropRequest) => Ok(()),
    }
}

impl State {
    fn note_create(&mut self, body: String, reply: &str) {
        let id = reply
            .split_once("<routeTableId>")
            .and_then(|(_, rest)| rest.split_once('<'));
        let uid_key = body
            .split('&')
            .find_map(|pair| pair.strip_suffix(".Key=tenure.dev%2Fuid"));
        if let (Some((id, _)), Some(uid_key)) = (id, uid_key) {
            let uid = field(&body, &format!("{uid_key}.Value"))
                .unwrap()
                .to_owned();
            self.tables.push(Table {
                id: id.to_owned(),
                uid,
                created: Instant::now(),
            });
        }
        self.creates.push(body);
    }

    /// The answer to a request about a table that is too new to show.
    fn lagging_reply(&mut self, body: &str) -> Option<String> {
        let mut hidden = self
            .tables
            .iter()
            .filter(|table| table.created.elapsed() < self.lag);
        let reply = hidden.find_map(|table| {
            let by_id = body.contains(&table.id).then(|| response(400, NOT_FOUND));
            by_id.or_else(|| body.contains(&table.uid).then(|| response(200, NO_TABLES)))
        });
        self.lagged_reads += usize::from(reply.is_some());
        reply
    }
}

pub fn field<'a>(form: &'a str, name: &str) -> Option<&'a str> {
    form.split('&')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn response(status: u16, xml: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{xml}",
        xml.len()
    )
}
