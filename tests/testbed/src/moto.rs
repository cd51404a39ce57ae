use std::net::SocketAddr;
use std::process::Command;

use tokio::net::TcpStream;

use crate::resources::cache;
use crate::{Port, Process};

/// moto, which serves AWS's APIs from memory.
#[derive(Debug)]
pub struct Moto {
    _process: Process,
    port: Port,
}

impl Moto {
    /// Starts the server that `tests/live` installs.
    pub async fn start() -> Self {
        let program = cache().join("tenure/moto/bin/moto_server");
        assert!(
            program.is_file(),
            "{} is missing: run tests/live",
            program.display()
        );
        let port = Port::free();
        let address = port.address();
        let flags = ["--host", "127.0.0.1", "--port", &address.port().to_string()];
        let mut process = Process::spawn(Command::new(program).args(flags));
        process
            .serve(async || TcpStream::connect(address).await.is_ok())
            .await;
        Self {
            _process: process,
            port,
        }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> String {
        self.port.url()
    }
}
