//! Decides a confined command's connections.
//!
//! A command reaches its conversation's own servers freely. Every other host needs a pattern or the user's yes, whether the
//! command connects by address or names the host to the proxy. No name is looked up before then, since a lookup is a message too.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sys::confine::{Connection, Destination, Server};
use tokio::net::TcpStream;

use super::hosts::{Endpoint, is_link_local};
use super::proxy::Proxy;
use super::supervision::Supervision;
use super::{Grants, Rights, denials, names, proxy};
use crate::workspace::{Operation, Request};

/// Past this many refused hosts, a command's further ones are refused unasked.
const MAX_REFUSALS: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A name's next address is tried this long after the one before it, as browsers do.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// The C library tries these by itself, and does without them. Through the first two it could look up any name.
const REFUSED_QUIETLY: [&str; 5] =
    ["/run/nscd/", "/run/systemd/resolve/", "/run/systemd/journal/", "/run/avahi-daemon/", "/dev/log"];
/// These only tell the names of users and groups.
const ALLOWED_QUIETLY: [&str; 2] = ["/run/systemd/userdb/", "/var/lib/sss/pipes/nss"];

/// Why a connection through the proxy was not made.
pub enum Failure {
    Refused(String),
    Io(io::Error),
}

/// What the host gives a command in place of the address that it connects to.
enum Service {
    Proxy,
    Names,
    /// The host that a made-up address stands for.
    Host(Endpoint),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Supervision {
    pub(super) async fn connect(self: Arc<Self>, mut connection: Connection) {
        let endpoint = match connection.destination.clone() {
            Destination::Tcp(proxy::ADDRESS) => return self.divert(connection, Service::Proxy).await,
            Destination::Tcp(address) if address.port() == names::PORT && connection.server != Server::Own => {
                return self.divert(connection, Service::Names).await;
            }
            Destination::Tcp(address) => {
                match self.workspace.confiner.names.endpoint_at(address.ip(), address.port()) {
                    Some(endpoint) => return self.divert(connection, Service::Host(endpoint)).await,
                    None => endpoint_at(address, connection.server),
                }
            }
            Destination::Unix(path) if REFUSED_QUIETLY.iter().any(|it| path.starts_with(it)) => {
                return connection.refuse();
            }
            Destination::Unix(path) => Endpoint::socket(&path),
            Destination::Udp(address) => {
                if address.port() == names::PORT {
                    self.note(denials::NAME_LOOKUP.into());
                }
                return connection.refuse();
            }
        };
        let is_approved = match connection.server {
            Server::Nobody if !self.is_allowed(&endpoint) => return connection.refuse(),
            Server::Own => false,
            _ if ALLOWED_QUIETLY.iter().any(|path| endpoint.host.starts_with(path)) => true,
            _ if self.permit(endpoint).await.is_ok() => true,
            // Dropping the connection fails its call.
            _ => return,
        };
        let outcome = connection.connect(is_approved).await;
        self.finish(connection, outcome).await;
    }

    async fn divert(self: Arc<Self>, mut connection: Connection, service: Service) {
        let Ok(place) = self.workspace.confiner.proxied.clone().try_acquire_owned() else {
            self.note("The sandbox refused a connection, because 256 are open through its proxy.".into());
            return connection.refuse();
        };
        let proxy = Proxy { command: self.clone(), _place: place };
        let tunnel = match &service {
            Service::Host(endpoint) => match proxy.tunnel(endpoint).await {
                Ok(tunnel) => Some(tunnel),
                Err(Failure::Refused(_)) => return,
                Err(Failure::Io(error)) => {
                    self.note(format!("The sandbox could not connect to {endpoint}: {error}."));
                    return connection.refuse();
                }
            },
            Service::Proxy | Service::Names => None,
        };
        let stream = match connection.divert().await {
            Ok(stream) => stream,
            Err(error) => return connection.finish(Err(error)),
        };
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            match (tunnel, service) {
                (Some(tunnel), _) => drop(tunnel.relay(stream, &[]).await),
                (None, Service::Names) => drop(proxy.command.workspace.confiner.names.serve(stream).await),
                (None, _) => proxy.serve(stream).await,
            }
        }));
        self.finish(connection, Ok(())).await;
    }

    async fn finish(&self, connection: Connection, outcome: io::Result<()>) {
        let blocks = connection.has_replacement();
        let _ = self.workspace.budget.blocking_if(blocks, move || connection.finish(outcome)).await;
    }

    /// Connects to a host that has been permitted. Its name may still stand for this machine, which is another host.
    pub(super) async fn open(&self, endpoint: &Endpoint) -> Result<TcpStream, Failure> {
        let family = self.workspace.confiner.family.clone();
        let host = if endpoint.host.ends_with(".localhost") { "localhost".into() } else { endpoint.host.clone() };
        let port = endpoint.port.unwrap_or_default();
        let look_up = move || {
            let with_server = |address: SocketAddr| {
                let ip = address.ip().to_canonical();
                let address =
                    SocketAddr::new(if ip.is_unspecified() { std::net::Ipv4Addr::LOCALHOST.into() } else { ip }, port);
                (address, family.server_at(address))
            };
            io::Result::Ok(Vec::from_iter((host, port).to_socket_addrs()?.map(with_server)))
        };
        let mut addresses = Vec::new();
        for (address, server) in self.look_up(look_up).await? {
            let by_address = endpoint_at(address, server);
            match server {
                Server::Nobody if !self.is_allowed(&by_address) => continue,
                Server::Local => self.permit(if endpoint.is_local { endpoint.clone() } else { by_address }).await?,
                Server::Remote if is_link_local(address.ip()) => self.permit(by_address).await?,
                _ => {}
            }
            addresses.push(address);
        }
        Ok(connect_to_any(addresses).await?)
    }

    pub(super) async fn look_up<T: Send + 'static>(
        &self,
        look_up: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let turn = self.workspace.confiner.lookups.clone().acquire_owned().await;
        let in_turn = move || {
            let _turn = turn;
            look_up()
        };
        crate::blocking::spawn_blocking(in_turn).await?
    }

    fn is_allowed(&self, endpoint: &Endpoint) -> bool {
        let granted = self.workspace.grants(self.subject.environment).permissions;
        let mut patterns = self.rules.boundary.rights.hosts.iter().chain(&granted.hosts);
        !self.rules.is_read_only && (granted.network || patterns.any(|pattern| pattern.allows(endpoint)))
    }

    /// The user is asked at most once for each host and command.
    pub(super) async fn permit(&self, endpoint: Endpoint) -> Result<(), Failure> {
        if self.is_allowed(&endpoint) {
            return Ok(());
        }
        let answer = {
            let mut answers = self.answers.lock();
            let is_same_host = |known: &&Endpoint| known.pattern() == endpoint.pattern();
            let key = answers.keys().find(is_same_host).unwrap_or(&endpoint).clone();
            let refusals = answers.values().filter(|answer| answer.get().is_none_or(Result::is_err)).count();
            if refusals >= MAX_REFUSALS && !answers.contains_key(&key) {
                return Err(Failure::Refused(format!(
                    "The sandbox refused {endpoint}, after {MAX_REFUSALS} other hosts."
                )));
            }
            answers.entry(key).or_default().clone()
        };
        let ask = async || self.ask_about(&endpoint).await.inspect_err(|note| self.note(note.clone()));
        answer.get_or_init(ask).await.clone().map_err(Failure::Refused)
    }

    /// An error is the note for the model.
    async fn ask_about(&self, endpoint: &Endpoint) -> Result<(), String> {
        if !self.can_ask() {
            return Err(denials::host_unasked(endpoint, self.rules.is_read_only));
        }
        let _turn = self.workspace.confiner.asking.lock().await;
        if self.is_allowed(endpoint) {
            return Ok(());
        }
        let request = Request { host: Some(&endpoint.host), port: endpoint.port, ..self.request(Operation::Network) };
        let permissions = Rights { hosts: vec![endpoint.pattern()], ..Rights::default() };
        let grants = Grants { permissions, ..Grants::default() };
        let refusal = format!("The sandbox denied a connection to {endpoint}");
        let approval = self.workspace.require(self.subject.environment, request, &refusal, grants).await;
        approval.map(drop).map_err(|error| denials::host_refused(&error.message, endpoint))
    }
}

fn endpoint_at(address: SocketAddr, server: Server) -> Endpoint {
    Endpoint { host: address.ip().to_string(), port: Some(address.port()), is_local: server != Server::Remote }
}

pub async fn connect_to_any(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let attempt = async |(index, address): (usize, SocketAddr)| {
        if index > 0 && !address.ip().is_loopback() {
            tokio::time::sleep(ATTEMPT_DELAY * index as u32).await;
        }
        tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await?
    };
    let mut attempts: FuturesUnordered<_> = addresses.into_iter().enumerate().map(attempt).collect();
    let mut last_error = io::ErrorKind::ConnectionRefused.into();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
