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
    // Node's own `fetch` ignores the others without this.
    variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    variables
}

/// For a command whose network is open, and which so talks to the user's proxy itself.
pub fn users_variables(host_env: &[u8]) -> Vec<Variable> {
    let names = PROXY_VARIABLES.iter().chain(&[NO_PROXY]).flat_map(|name| [name.to_string(), name.to_lowercase()]);
    names.filter_map(|name| host_variable(host_env, &name).map(|value| (name, value.into()))).collect()
}

/// Serves one connection of a command. `place` is held for as long as that, or a tunnel made from it, is open.
pub async fn serve(command: Arc<Supervision>, stream: TcpStream, place: OwnedSemaphorePermit) {
    let _ = stream.set_nodelay(true);
    let proxy = Arc::new(Proxy { command, _place: place });
    let answer = move |request| {
        let proxy = proxy.clone();
        async move { Ok::<_, Infallible>(proxy.answer(request).await.unwrap_or_else(failure_reply)) }
    };
    let mut server = hyper::server::conn::http1::Builder::new();
    let connection =
        server.preserve_header_case(true).half_close(true).serve_connection(TokioIo::new(stream), service_fn(answer));
    let _ = connection.with_upgrades().await;
}

struct Proxy {
    command: Arc<Supervision>,
    _place: OwnedSemaphorePermit,
}

impl Proxy {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, Failure> {
        let uri = request.uri();
        let is_tunnel = request.method() == Method::CONNECT;
        let port = uri.port_u16().or((uri.scheme_str() == Some("http")).then_some(80));
        let endpoint = uri.host().zip(port).and_then(|(host, port)| Endpoint::named(host, port));
        let endpoint = endpoint.filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let endpoint = endpoint.ok_or_else(|| io::Error::other("the request names no host over HTTP"))?;
        // Whether a local port needs approval depends on who listens there, which `open` finds out.
        if !endpoint.is_local {
            self.command.permit(endpoint.clone()).await?;
        }
        let upstream = self.upstream(&endpoint, is_tunnel);
        let stream = match &upstream {
            Some(upstream) => self.connect_upstream(upstream).await?,
            None => self.command.open(&endpoint).await?,
        };
        if is_tunnel {
            self.tunnel(request, stream, &endpoint, upstream).await
        } else {
            self.forward(request, stream, upstream).await
        }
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
        connect_to_any(self.command.workspace.budget.blocking(move || address.to_socket_addrs()).await??.collect())
            .await
    }

    async fn tunnel(
        self: Arc<Self>,
        request: Request<Incoming>,
        mut server: TcpStream,
        endpoint: &Endpoint,
        upstream: Option<Intercept>,
    ) -> Result<Reply, Failure> {
        let mut from_server = Bytes::new();
        if let Some(upstream) = upstream {
            let mut connect = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
            if let Some(credentials) = upstream.basic_auth() {
                connect = connect.header(PROXY_AUTHORIZATION, credentials);
            }
            let response = self.send(server, connect.body(Empty::<Bytes>::new()).map_err(io::Error::other)?).await?;
            if !response.status().is_success() {
                return Err(io::Error::other(format!("the user's own proxy answered {}", response.status())).into());
            }
            (server, from_server) = take_over(hyper::upgrade::on(response)).await?;
        }
        let ended = self.command.ended.clone();
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            let _open = self;
            let (mut client, from_client) = take_over(hyper::upgrade::on(request)).await?;
            server.write_all(&from_client).await?;
            client.write_all(&from_server).await?;
            copy_bidirectional_with_sizes(&mut client, &mut server, UPLOAD_BYTES, DOWNLOAD_BYTES).await
        }));
        Ok(Response::new(Either::Right(Full::default())))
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
