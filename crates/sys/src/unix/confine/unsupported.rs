//! Stubs for a system that cannot confine a command. Making any of these types fails, except for a [`Family`].

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tokio::net::TcpStream;
use wire::keeper::Start;
use wire::sandbox::{Confinement, FileLimits, Layout, ViewHandle};

use super::{Destination, Request, Server};
use crate::process::Pid;

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::other("this system cannot confine a command"))
}

pub fn has_rules() -> bool {
    false
}

pub fn build_view(_: &Layout) -> io::Result<Vec<File>> {
    unsupported()
}

pub(crate) fn apply(_: &mut Command, _: &Start, _: &Confinement, _: Option<&Path>) -> io::Result<Confined> {
    unsupported()
}

pub(crate) struct Confined(Infallible);

impl Confined {
    pub fn take_notifications(self) -> Option<File> {
        match self.0 {}
    }
}

pub struct View(Infallible);

impl View {
    pub fn new(_: Vec<File>) -> io::Result<Self> {
        unsupported()
    }

    pub fn handle(&self) -> ViewHandle {
        match self.0 {}
    }
}

#[derive(Default)]
pub struct Family {}

impl Family {
    pub fn server_at(&self, _: SocketAddr) -> Server {
        Server::Local
    }
}

pub struct Supervisor(Infallible);

impl Supervisor {
    pub fn new(_: File, _: Pid, _: Arc<Family>, _: &FileLimits) -> io::Result<Self> {
        unsupported()
    }

    pub async fn next(&self) -> Option<SystemCall> {
        match self.0 {}
    }
}

pub struct SystemCall(Infallible);

impl SystemCall {
    pub fn serve(self) -> Option<Request> {
        match self.0 {}
    }
}

pub struct Connection {
    never: Infallible,
    pub destination: Destination,
    pub server: Server,
}

impl Connection {
    pub async fn connect(&mut self, _is_approved: bool) -> io::Result<()> {
        match self.never {}
    }

    pub async fn divert(&mut self) -> io::Result<TcpStream> {
        match self.never {}
    }

    pub fn has_replacement(&self) -> bool {
        match self.never {}
    }

    pub fn finish(self, _: io::Result<()>) {
        match self.never {}
    }

    pub fn refuse(self) {
        match self.never {}
    }
}

pub struct Rename {
    never: Infallible,
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Rename {
    pub fn resume(self) {
        match self.never {}
    }

    pub fn finish(self, _: io::Result<()>) {
        match self.never {}
    }
}
