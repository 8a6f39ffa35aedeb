//! The HTTP proxy through which a confined command names its hosts. It decrypts nothing.
//!
//! Nothing listens at its address. A command's connection to it is diverted to the host, so no other program can use it.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::uri::PathAndQuery;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use super::hosts::Endpoint;
use super::network::{Failure, connect_to_any};
use super::supervision::Supervision;
use super::user_setup::UserSetup;
use crate::exec::{Variable, host_variable};

pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 84, 75)), 3128);
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NO_PROXY: &str = "NO_PROXY";
/// The buffers of a tunnel, in each direction. Downloads are large, and requests are small.
const UPLOAD_BYTES: usize = 32 << 10;
const DOWNLOAD_BYTES: usize = 256 << 10;

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// Whether a variable chooses a proxy. The user's own may hold a password, and would reach every host.
pub fn is_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let name = name.strip_prefix("NPM_CONFIG_").unwrap_or(&name);
    PROXY_VARIABLES.contains(&name) || name == NO_PROXY || name == "PROXY"
}

pub fn variables() -> Vec<Variable> {
    let both_cases = |name: &str, value: &str| [name.into(), name.to_lowercase()].map(|name| (name, value.to_owned()));
    let mut variables: Vec<_> =
        PROXY_VARIABLES.iter().flat_map(|name| both_cases(name, &format!("http://{ADDRESS}"))).collect();
    variables.extend(both_cases(NO_PROXY, "localhost,127.0.0.1,::1,0.0.0.0"));
    variables.push(("RES_OPTIONS".into(), super::names::RESOLVER_OPTIONS.into()));
    variables
}

/// For a command whose network is open, and which so talks to the user's proxy itself.
pub fn users_variables(setup: &UserSetup) -> Vec<Variable> {
    let names = PROXY_VARIABLES.iter().chain(&[NO_PROXY]).flat_map(|name| [name.to_string(), name.to_lowercase()]);
    let from_settings =
        |name: &str| setup.settings.proxy.as_deref().filter(|_| name.to_uppercase().starts_with("HTTP"));
    let value_of = |name: &str| host_variable(&setup.host_env, name).or(from_settings(name)).map(String::from);
    names.filter_map(|name| value_of(&name).map(|value| (name, value))).collect()
}

/// A connection to a host, and what the host has sent on it already.
pub struct Tunnel {
    server: TcpStream,
    from_server: Bytes,
}

impl Tunnel {
    /// Copies in both directions until both have ended.
    pub async fn relay(mut self, mut client: TcpStream, from_client: &[u8]) -> io::Result<()> {
        client.set_nodelay(true)?;
        self.server.write_all(from_client).await?;
        client.write_all(&self.from_server).await?;
        copy_bidirectional_with_sizes(&mut client, &mut self.server, UPLOAD_BYTES, DOWNLOAD_BYTES).await.map(drop)
    }
}

/// One of a command's connections through the host.
pub struct Proxy {
    pub command: Arc<Supervision>,
    /// Its place among the connections that a conversation may have open.
    pub _place: OwnedSemaphorePermit,
}

impl Proxy {
    pub async fn serve(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let proxy = Arc::new(self);
        let answer = move |request| {
            let proxy = proxy.clone();
            async move { Ok::<_, Infallible>(proxy.answer(request).await.unwrap_or_else(failure_reply)) }
        };
        let mut server = hyper::server::conn::http1::Builder::new();
        let connection = server
            .preserve_header_case(true)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service_fn(answer));
        let _ = connection.with_upgrades().await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, Failure> {
        let uri = request.uri();
        let is_tunnel = request.method() == Method::CONNECT;
        let port = uri.port_u16().or((uri.scheme_str() == Some("http")).then_some(80));
        let endpoint = uri.host().zip(port).and_then(|(host, port)| Endpoint::named(host, port));
        let endpoint = endpoint.filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let endpoint = endpoint.ok_or_else(|| io::Error::other("the request names no host over HTTP"))?;
        if !is_tunnel {
            let (server, upstream) = self.reach(&endpoint, false).await?;
            return self.forward(request, server, upstream).await;
        }
        let tunnel = self.tunnel(&endpoint).await?;
        tokio::spawn(self.command.ended.clone().run_until_cancelled_owned(async move {
            let _open = self;
            let (client, from_client) = take_over(hyper::upgrade::on(request)).await?;
            tunnel.relay(client, &from_client).await
        }));
        Ok(Response::new(Either::Right(Full::default())))
    }

    /// Connects to the endpoint, if that is permitted, or to the user's own proxy for it, which is then returned too.
    async fn reach(&self, endpoint: &Endpoint, is_tunnel: bool) -> Result<(TcpStream, Option<Intercept>), Failure> {
        // Whether a local port needs approval depends on who listens there, which `open` finds out.
        if !endpoint.is_local {
            self.command.permit(endpoint.clone()).await?;
        }
        Ok(match self.upstream(endpoint, is_tunnel) {
            Some(upstream) => (self.connect_upstream(&upstream).await?, Some(upstream)),
            None => (self.command.open(endpoint).await?, None),
        })
    }

    /// The user's own proxy for an endpoint, if there is one.
    fn upstream(&self, endpoint: &Endpoint, is_tunnel: bool) -> Option<Intercept> {
        let setup = self.command.rules.setup.as_ref().filter(|_| !endpoint.is_local)?;
        let variable = |name: &str| {
            let value = host_variable(&setup.host_env, &name.to_lowercase()).or(host_variable(&setup.host_env, name));
            value.filter(|value| !value.is_empty())
        };
        let [http, https, all] = PROXY_VARIABLES.map(variable);
        let proxy = if is_tunnel { https } else { http }.or(all).or(setup.settings.proxy.as_deref())?;
        let matcher = Matcher::builder()
            .all(proxy.to_owned())
            .no(variable(NO_PROXY).unwrap_or_default().to_owned())
            .build_lossy();
        matcher.intercept(&format!("http://{endpoint}").parse().ok()?)
    }

    async fn connect_upstream(&self, upstream: &Intercept) -> io::Result<TcpStream> {
        let uri = upstream.uri();
        if uri.scheme_str() != Some("http") {
            return Err(io::Error::other("the user's own proxy is not a plain HTTP one, so the sandbox cannot use it"));
        }
        let address = format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
        connect_to_any(self.command.look_up(move || address.to_socket_addrs()).await?.collect()).await
    }

    pub async fn tunnel(&self, endpoint: &Endpoint) -> Result<Tunnel, Failure> {
        let (server, upstream) = self.reach(endpoint, true).await?;
        let Some(upstream) = upstream else { return Ok(Tunnel { server, from_server: Bytes::new() }) };
        let mut connect = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
        if let Some(credentials) = upstream.basic_auth() {
            connect = connect.header(PROXY_AUTHORIZATION, credentials);
        }
        let response = self.send(server, connect.body(Empty::<Bytes>::new()).map_err(io::Error::other)?).await?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the user's own proxy answered {}", response.status())).into());
        }
        let (server, from_server) = take_over(hyper::upgrade::on(response)).await?;
        Ok(Tunnel { server, from_server })
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        server: TcpStream,
        upstream: Option<Intercept>,
    ) -> Result<Reply, Failure> {
        // A server that several sites share goes by this header, so it must name the host that was allowed.
        let authority = request.uri().authority().map(|it| it.as_str().rsplit('@').next().unwrap_or_default());
        let host = HeaderValue::from_str(authority.unwrap_or_default()).map_err(io::Error::other)?;
        let headers = request.headers_mut();
        headers.insert(HOST, host);
        headers.remove("proxy-connection");
        headers.remove(PROXY_AUTHORIZATION);
        match upstream {
            Some(upstream) => headers.extend(upstream.basic_auth().map(|it| (PROXY_AUTHORIZATION, it.clone()))),
            None => {
                *request.uri_mut() =
                    Uri::from(request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")))
            }
        }
        Ok(self.send(server, request).await?.map(Either::Left))
    }

    async fn send<B>(&self, server: TcpStream, request: Request<B>) -> io::Result<Response<Incoming>>
    where
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) =
            client.preserve_header_case(true).handshake(TokioIo::new(server)).await.map_err(io::Error::other)?;
        tokio::spawn(self.command.ended.clone().run_until_cancelled_owned(connection.with_upgrades()));
        sender.send_request(request).await.map_err(io::Error::other)
    }
}

/// The socket under a connection that has become a tunnel, and what had been read from it ahead.
async fn take_over(upgrade: hyper::upgrade::OnUpgrade) -> io::Result<(TcpStream, Bytes)> {
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<TcpStream>>();
    let parts = parts.map_err(|_| io::Error::other("the tunnel is not a socket"))?;
    Ok((parts.io.into_inner(), parts.read_buf))
}

fn failure_reply(failure: Failure) -> Reply {
    let (status, text) = match failure {
        Failure::Refused(note) => (StatusCode::FORBIDDEN, note),
        Failure::Io(error) => (StatusCode::BAD_GATEWAY, format!("The sandbox's proxy could not connect: {error}")),
    };
    let mut reply = Response::new(Either::Right(Full::from(text + "\n")));
    *reply.status_mut() = status;
    reply
}
