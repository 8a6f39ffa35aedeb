//! Looks names up for programs that ignore the proxy, without anything leaving the machine.
//!
//! Each name gets a made-up address. A connection to that address then tells which host the program wants.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use indexmap::IndexSet;
use parking_lot::Mutex;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::hosts::Endpoint;
use super::proxy;

pub const PORT: u16 = 53;
/// A command can send no datagram, so the C library has to ask over TCP. It tries a name as it is written first.
pub const RESOLVER_OPTIONS: &str = "use-vc ndots:0";
/// The start of a range that is reserved for benchmarks, and is routed nowhere.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const MAX_NAMES: usize = 10_000;
const LIFETIME_SECONDS: u32 = 3600;

/// What a view shows as `/etc/resolv.conf`.
pub fn resolver_settings() -> String {
    format!("nameserver {}\noptions {RESOLVER_OPTIONS}\n", proxy::ADDRESS.ip())
}

/// The names that one conversation's commands have looked up. A name's place is its address.
#[derive(Default)]
pub struct Names(Mutex<IndexSet<String>>);

impl Names {
    pub fn endpoint_at(&self, address: IpAddr, port: u16) -> Option<Endpoint> {
        let IpAddr::V4(address) = address else { return None };
        Endpoint::named(self.0.lock().get_index(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize)?, port)
    }

    /// Answers the queries on one connection, until it closes.
    pub async fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let mut query = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut query).await?;
            let answer = self.answer(&query).map_err(io::Error::other)?;
            stream.write_all(&[&(answer.len() as u16).to_be_bytes()[..], &answer].concat()).await?;
        }
    }

    fn answer(&self, query: &[u8]) -> simple_dns::Result<Vec<u8>> {
        let query = Packet::parse(query)?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.extend(query.questions.first().cloned());
        // Any other type of question gets an empty answer, so that programs use the one address.
        if let Some(question) = query.questions.first().filter(|question| question.qtype == QTYPE::TYPE(TYPE::A)) {
            match self.address_of(&question.qname.to_string()) {
                Some(address) => {
                    let record = RData::A(address.into());
                    reply.answers.push(ResourceRecord::new(
                        question.qname.clone(),
                        CLASS::IN,
                        LIFETIME_SECONDS,
                        record,
                    ));
                }
                None => *reply.rcode_mut() = RCODE::NameError,
            }
        }
        reply.build_bytes_vec()
    }

    fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        let endpoint = Endpoint::named(name, 0)?;
        if endpoint.is_local {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let mut names = self.0.lock();
        let has_room = names.len() < MAX_NAMES;
        let place =
            names.get_index_of(&endpoint.host).or_else(|| has_room.then(|| names.insert_full(endpoint.host).0))?;
        Some(Ipv4Addr::from_bits(FIRST_ADDRESS + place as u32))
    }
}
