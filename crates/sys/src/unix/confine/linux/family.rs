//! One conversation's confined commands. They may signal each other, and connect to each other's servers.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use super::caller::field;
use super::notification::Notification;
use crate::confine::Server;

/// Older servers are forgotten, and then count as the user's.
const MAX_SERVERS: usize = 16_384;
/// Reading the kernel's table of sockets takes a millisecond, and a test suite connects thousands of times.
const OWN_SERVER_MEMORY: Duration = Duration::from_millis(200);
/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

#[derive(Default)]
pub struct Family {
    /// The keepers whose commands are running.
    pub(super) keepers: Mutex<HashSet<i32>>,
    servers: Mutex<VecDeque<OwnServer>>,
    /// When each address was last found to have a server of this family.
    recently_own: Mutex<HashMap<SocketAddr, Instant>>,
}

struct OwnServer {
    socket_inode: u64,
    process: i32,
}

impl Family {
    /// Notes the socket of a call of `listen`. Any socket that the caller holds is its own.
    pub(super) fn add_server(&self, listen: &Notification) -> io::Result<()> {
        let socket_inode = fs::metadata(listen.caller.entry(format_args!("fd/{}", listen.number(0))))?.ino();
        let server = OwnServer { socket_inode, process: listen.caller.process()? };
        listen.check_is_waiting()?;
        let mut servers = self.servers.lock();
        servers.truncate(MAX_SERVERS - 1);
        servers.push_front(server);
        Ok(())
    }

    /// Blocks.
    pub fn server_at(&self, address: SocketAddr) -> Server {
        let is_recent = |found_at: &Instant| found_at.elapsed() < OWN_SERVER_MEMORY;
        if self.recently_own.lock().get(&address).is_some_and(is_recent) {
            return Server::Own;
        }
        // Only an address of this machine can be bound.
        if !address.ip().is_loopback() && UdpSocket::bind((address.ip(), 0)).is_err() {
            return Server::Remote;
        }
        let Ok(listeners) = tcp_listeners(address) else { return Server::Local };
        if listeners.is_empty() {
            return Server::Nobody;
        }
        if !listeners.into_iter().all(|inode| self.has_socket(inode)) {
            return Server::Local;
        }
        let mut recently_own = self.recently_own.lock();
        recently_own.retain(|_, found_at| is_recent(found_at));
        recently_own.insert(address, Instant::now());
        Server::Own
    }

    /// Whether a server of this family has a Unix socket of this name. The table has each name as it was spelled when
    /// it was bound, so this is only a guess, which [`Self::has_server_process`] has to confirm. Blocks.
    pub(super) fn may_serve(&self, name: &Path) -> bool {
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        String::from_utf8_lossy(&table).lines().any(|line| {
            let inode = line.split_whitespace().nth(6).and_then(|inode| inode.parse().ok());
            let file_name = name.file_name().and_then(OsStr::to_str);
            file_name.is_some_and(|file_name| line.ends_with(file_name)) && inode.is_some_and(|it| self.has_socket(it))
        })
    }

    pub(super) fn has_server_process(&self, process: i32) -> bool {
        self.servers.lock().iter().any(|server| server.process == process)
    }

    fn has_socket(&self, inode: u64) -> bool {
        self.servers.lock().iter().any(|server| server.socket_inode == inode)
    }

    /// Answers a call of `kill` by a command under `own_keeper`. Landlock would refuse a signal to another command of
    /// the family, and before Linux 6.12 allow one to any of the user's programs.
    pub(super) fn signal(&self, kill: &Notification, own_keeper: i32) -> io::Result<()> {
        let target = kill.number(0);
        let member = match target {
            0 => Some(kill.caller.thread as i32),
            -1 | i32::MIN => return Err(Errno::PERM.into()),
            ..0 => member_of_group(-target),
            process => Some(process),
        };
        let keeper = self.keeper_above(member.ok_or(Errno::SRCH)?)?;
        if keeper == own_keeper {
            kill.resume();
            return Ok(());
        }
        let pid = Pid::from_raw(target.abs()).ok_or(Errno::SRCH)?;
        // Signal 0 only asks whether the process exists.
        if kill.number(1) != 0 {
            let signal = Signal::from_named_raw(kill.number(1)).ok_or(Errno::INVAL)?;
            if target < 0 { kill_process_group(pid, signal) } else { kill_process(pid, signal) }?;
        }
        kill.finish(Ok(()));
        Ok(())
    }

    /// Fails as `kill` would for a process that is missing or is not the family's.
    fn keeper_above(&self, mut process: i32) -> Result<i32, Errno> {
        while process > 1 {
            let parent = field(Path::new(&format!("/proc/{process}/status")), "PPid").map_err(|_| Errno::SRCH)?;
            process = parent.parse().map_err(|_| Errno::SRCH)?;
            if self.keepers.lock().contains(&process) {
                return Ok(process);
            }
        }
        Err(Errno::PERM)
    }
}

/// All members of a process group are in one command's tree, or none is.
fn member_of_group(group: i32) -> Option<i32> {
    let is_member = |process: &i32| getpgid(Pid::from_raw(*process)).is_ok_and(|its| its.as_raw_pid() == group);
    let all = || {
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
    };
    Some(group).filter(is_member).or_else(|| all().find(is_member))
}

/// The inodes of the sockets that could accept a connection to `address`.
fn tcp_listeners(address: SocketAddr) -> io::Result<Vec<u64>> {
    let mut inodes = Vec::new();
    let ipv6_table = File::open("/proc/net/tcp6").ok();
    let ipv4_table = address.is_ipv4().then(|| File::open("/proc/net/tcp")).transpose()?;
    for table in ipv4_table.into_iter().chain(ipv6_table) {
        for line in BufReader::new(table).lines().skip(1) {
            let line = line?;
            let columns: Vec<_> = line.split_whitespace().collect();
            // The listening sockets come first.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = columns[..] else { break };
            let bound = parse_address(local).ok_or(Errno::INVAL)?;
            if bound.port() == address.port() && (bound.ip().is_unspecified() || bound.ip() == address.ip()) {
                inodes.push(inode.parse().map_err(io::Error::other)?);
            }
        }
    }
    Ok(inodes)
}

/// The table writes an address as hexadecimal words of 32 bits, each in the machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(bytes) => IpAddr::from(Ipv4Addr::from(bytes)),
        Err(bytes) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
