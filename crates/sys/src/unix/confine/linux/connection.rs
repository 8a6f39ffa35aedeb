//! Makes and connects a command's sockets for it.
//!
//! A TCP socket that a command gets is tied to the loopback interface, so even a server on `0.0.0.0` cannot be reached
//! from another machine. A datagram socket is shut for sending, and serves only to ask about interfaces.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::socket_peercred;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};

use super::caller::path_to;
use super::family::Family;
use super::filter::SOCKET_TYPE;
use super::notification::Notification;
use crate::confine::{Destination, Server};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How soon a connection is tried again when a Unix socket's queue is full, which gives no event.
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// Answers a call of `socket`. Blocks.
pub fn make_socket(call: &Notification) -> io::Result<()> {
    let domain = Domain::from(call.number(0));
    let kind = Type::from(call.number(1) & SOCKET_TYPE);
    let is_ip = domain == Domain::IPV4 || domain == Domain::IPV6;
    let socket = match call.number(2) {
        0 | libc::IPPROTO_TCP if is_ip && kind == Type::STREAM => {
            let socket = Socket::new(domain, kind, None)?;
            socket.bind_device(Some(b"lo"))?;
            socket
        }
        0 | libc::IPPROTO_UDP if (is_ip || domain == Domain::UNIX) && kind == Type::DGRAM => {
            let socket = Socket::new(domain, kind, None)?;
            // The kernel reports that the socket is not connected, and shuts it all the same.
            let _ = socket.shutdown(Shutdown::Write);
            socket
        }
        _ => return Err(Errno::AFNOSUPPORT.into()),
    };
    socket.set_nonblocking(call.number(1) & libc::SOCK_NONBLOCK != 0)?;
    call.finish_with(socket.as_fd(), call.number(1) & libc::SOCK_CLOEXEC != 0)
}

/// Answers a call of `socketpair` for datagrams. Such a socket could also send to any other by name, so the caller
/// gets a pair that keeps messages apart in the same way, and cannot. Blocks.
pub fn make_pair(call: &Notification) -> io::Result<()> {
    if call.number(0) != libc::AF_UNIX {
        return Err(Errno::AFNOSUPPORT.into());
    }
    let memory = call.caller.open_memory_for_writing()?;
    let mut descriptors = Vec::new();
    for end in <[Socket; 2]>::from(Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?) {
        end.set_nonblocking(call.number(1) & libc::SOCK_NONBLOCK != 0)?;
        descriptors.extend(call.give(end.as_fd(), call.number(1) & libc::SOCK_CLOEXEC != 0)?.to_ne_bytes());
    }
    memory.write_all_at(&descriptors, call.arguments[3])?;
    call.finish(Ok(()));
    Ok(())
}

/// A call of `connect`.
pub struct Connection {
    call: Notification,
    family: Arc<Family>,
    pub destination: Destination,
    /// As far as is known before connecting.
    pub server: Server,
    /// Where to connect, in a form that the command cannot change.
    address: SockAddr,
    /// Keeps a Unix socket's `address` valid.
    _socket_file: Option<OwnedFd>,
    /// Of the caller's descriptor.
    flags: OFlags,
    /// The caller's own socket, if the system lends it. Otherwise a new one takes its place, without its options.
    borrowed: Option<Socket>,
    /// The socket that is to take the place of the caller's.
    replacement: Option<Socket>,
}

impl Connection {
    /// `None` if the call has been answered already. Blocks.
    pub(super) fn read(call: Notification, family: &Arc<Family>) -> Option<Self> {
        let target = Target::read(&call, family).and_then(|target| {
            let flags = call.caller.flags_of(call.number(0))?;
            call.check_is_waiting().map(|()| target.zip(Some(flags)))
        });
        let Ok(Some((Target { destination, server, address, socket_file }, flags))) = target else {
            call.finish(target.map(drop));
            return None;
        };
        let is_loopback = matches!(destination, Destination::Tcp(address) if address.ip().is_loopback());
        let borrowed = is_loopback.then(|| call.caller.borrow(call.number(0)).ok()).flatten().map(Socket::from);
        // Another thread may have swapped the descriptor for a datagram socket.
        let borrowed = borrowed.filter(|socket| socket.r#type().is_ok_and(|kind| kind == Type::STREAM));
        let family = family.clone();
        Some(Self {
            call,
            family,
            destination,
            server,
            address,
            _socket_file: socket_file,
            flags,
            borrowed,
            replacement: None,
        })
    }

    /// Connects to the destination. Unless `is_approved`, the server has to prove to be the family's own.
    /// [`Self::finish`] must follow.
    pub async fn connect(&mut self, is_approved: bool) -> io::Result<()> {
        let address = self.address.clone();
        let mut connected = self.connect_to(&address, Type::STREAM).await;
        if connected.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EPROTOTYPE)) {
            connected = self.connect_to(&address, Type::SEQPACKET).await;
        }
        connected?;
        if let Some(socket) = self.replacement.as_ref().filter(|_| address.is_unix() && !is_approved)
            && !self.family.has_server_process(socket_peercred(socket)?.pid.as_raw_pid())
        {
            return Err(Errno::ACCESS.into());
        }
        Ok(())
    }

    /// Connects to the host itself in place of the destination, and returns the host's end. [`Self::finish`] must follow.
    pub async fn divert(&mut self) -> io::Result<TcpStream> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let ip: IpAddr = if self.address.is_ipv6() {
            Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()
        } else {
            Ipv4Addr::LOCALHOST.into()
        };
        self.connect_to(&SocketAddr::new(ip, port).into(), Type::STREAM).await?;
        let socket = self.borrowed.as_ref().or(self.replacement.as_ref()).ok_or(Errno::NOTCONN)?;
        let own = socket.local_addr()?.as_socket().ok_or(Errno::NOTCONN)?;
        loop {
            // Any program on the machine could have connected in the meantime.
            let (stream, peer) = listener.accept().await?;
            if peer.port() == own.port() && peer.ip() == own.ip().to_canonical() {
                return Ok(stream);
            }
        }
    }

    /// Whether [`Self::finish`] blocks.
    pub fn has_replacement(&self) -> bool {
        self.replacement.is_some()
    }

    /// Ends the call with what connecting gave.
    pub fn finish(self, outcome: io::Result<()>) {
        let hand_over = |()| {
            let Some(socket) = self.borrowed.as_ref().or(self.replacement.as_ref()) else { return Ok(()) };
            socket.set_nonblocking(self.flags.contains(OFlags::NONBLOCK))?;
            match self.replacement {
                Some(_) => self.call.replace(self.call.number(0), socket.as_fd(), self.flags.contains(OFlags::CLOEXEC)),
                None => Ok(()),
            }
        };
        self.call.finish(outcome.and_then(hand_over));
    }

    /// Ends the call as if nothing listened at the destination.
    pub fn refuse(self) {
        self.call.finish(Err(Errno::CONNREFUSED.into()));
    }

    async fn connect_to(&mut self, address: &SockAddr, kind: Type) -> io::Result<()> {
        let socket = match &self.borrowed {
            Some(socket) => socket,
            None => {
                let socket = self.replacement.insert(Socket::new(address.domain(), kind, None)?);
                if !address.is_unix() {
                    // Most programs set this before they connect, and would be slow without it.
                    socket.set_tcp_nodelay(true)?;
                }
                socket
            }
        };
        let outcome = tokio::time::timeout(CONNECT_TIMEOUT, connect(socket, address)).await;
        socket.set_nonblocking(self.flags.contains(OFlags::NONBLOCK))?;
        outcome.map_err(|_| Errno::TIMEDOUT)?
    }
}

async fn connect(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    loop {
        // The command shares a borrowed socket's flags, and could clear this one. The timeout then bounds the wait.
        socket.set_nonblocking(true)?;
        let own_timeout = socket.write_timeout()?;
        socket.set_write_timeout(Some(Duration::from_millis(1)))?;
        let started = socket.connect(address);
        socket.set_write_timeout(own_timeout)?;
        match started.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO)) {
            Ok(()) | Err(Errno::ISCONN) => return Ok(()),
            Err(Errno::AGAIN) => tokio::time::sleep(RETRY_INTERVAL).await,
            // On loopback the handshake has usually ended by now, and the next attempt tells how.
            Err(Errno::INPROGRESS) => {}
            Err(Errno::ALREADY) => {
                drop(crate::pipes::watch(socket.try_clone()?, Interest::WRITABLE)?.writable().await?)
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// What a call of `connect` names.
struct Target {
    destination: Destination,
    server: Server,
    address: SockAddr,
    socket_file: Option<OwnedFd>,
}

impl Target {
    /// `None` for a call that has nothing to do.
    fn read(call: &Notification, family: &Family) -> io::Result<Option<Self>> {
        let length = (call.number(2) as usize).min(size_of::<libc::sockaddr_un>());
        let bytes = call.caller.read(call.arguments[1], length)?;
        let (domain, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        match u16::from_ne_bytes(*domain).into() {
            libc::AF_UNIX => Self::unix(call, rest, family).map(Some),
            libc::AF_INET => Self::ip(call, ipv4_address(rest).ok_or(Errno::INVAL)?, family).map(Some),
            libc::AF_INET6 => Self::ip(call, ipv6_address(rest).ok_or(Errno::INVAL)?, family).map(Some),
            // A netlink socket talks to the kernel anyway, and a datagram socket has no connection to undo.
            libc::AF_NETLINK | libc::AF_UNSPEC => Ok(None),
            _ => Err(Errno::AFNOSUPPORT.into()),
        }
    }

    fn ip(call: &Notification, mut address: SocketAddr, family: &Family) -> io::Result<Self> {
        // The kernel takes the unspecified address for loopback.
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            ip if ip.to_canonical().is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
            _ => {}
        }
        let plain = SocketAddr::new(address.ip().to_canonical(), address.port());
        let mut protocol = [0; 16];
        let socket = call.caller.entry(format_args!("fd/{}", call.number(0)));
        rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol).map_err(|_| Errno::NOTSOCK)?;
        let (destination, server) = match protocol.starts_with(b"TCP") {
            true => (Destination::Tcp(plain), family.server_at(plain)),
            false => (Destination::Udp(plain), Server::Remote),
        };
        Ok(Self { destination, server, address: address.into(), socket_file: None })
    }

    fn unix(call: &Notification, name: &[u8], family: &Family) -> io::Result<Self> {
        let server_at = |shown: &Path| if family.may_serve(shown) { Server::Own } else { Server::Local };
        if let [0, abstract_name @ ..] = name {
            // The kernel's table writes each NUL as `@`.
            let shown = PathBuf::from(format!("@{}", String::from_utf8_lossy(abstract_name).replace('\0', "@")));
            let address = SockAddr::unix(OsStr::from_bytes(name))?;
            return Ok(Self {
                server: server_at(&shown),
                destination: Destination::Unix(shown),
                address,
                socket_file: None,
            });
        }
        let written = OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default());
        let path = call.caller.absolute(written.as_ref())?;
        // A socket that the view hides can still be approved.
        let outside_the_view = |_| rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let file = call.caller.locate_in_view(&path).or_else(outside_the_view)?;
        if !rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_socket() {
            return Err(Errno::CONNREFUSED.into());
        }
        let shown = fs::read_link(path_to(&file))?;
        let address = SockAddr::unix(path_to(&file))?;
        // A socket of another type is refused as such only if it is bound, and is not disturbed by the attempt.
        let probed = Socket::new(Domain::UNIX, Type::DGRAM, None)?.connect(&address);
        let is_stale = probed.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
        let server = if is_stale { Server::Nobody } else { server_at(&shown) };
        Ok(Self { server, destination: Destination::Unix(shown), address, socket_file: Some(file) })
    }
}

/// `bytes` are a `sockaddr_in` without its first field.
fn ipv4_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    Some(SocketAddr::from((*rest.first_chunk::<4>()?, u16::from_be_bytes(*port))))
}

/// `bytes` are a `sockaddr_in6` without its first field.
fn ipv6_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let (_flow, rest) = rest.split_first_chunk::<4>()?;
    let (ip, rest) = rest.split_first_chunk::<16>()?;
    let scope = rest.first_chunk().map_or(0, |scope| u32::from_ne_bytes(*scope));
    Some(SocketAddrV6::new((*ip).into(), u16::from_be_bytes(*port), 0, scope).into())
}
