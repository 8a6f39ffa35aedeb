//! Puts a request for approval into plain sentences, for a host that shows it to a person.

use super::approval::{Operation, Request};
use super::permissions::Permissions;

impl Request<'_> {
    /// A model wrote the values. Each is quoted, so that none can pass for more of the question.
    pub fn question(&self) -> String {
        let command = self.command.unwrap_or_default();
        let paths = list(self.paths.iter().map(|path| format!("{path:?}")).collect());
        let question = match self.kind {
            Operation::Command if self.beyond_sandbox && !self.is_confined => {
                format!("Run this outside the sandbox, in {:?}?\n{command:?}", self.cwd)
            }
            Operation::Command => format!("Run this command, in {:?}?\n{command:?}", self.cwd),
            Operation::Network => format!("Let this command connect to {:?}?\n{command:?}", self.destination()),
            Operation::Permissions => {
                format!("Let the agent {}?", list(self.permissions.iter().flat_map(Permissions::phrases).collect()))
            }
            Operation::Write if self.command.is_some() => format!("Keep the change to {paths}?\n{command:?}"),
            Operation::Patch | Operation::Write => format!("Let the agent change {paths}?"),
            Operation::Read => format!("Let the agent read {paths}?"),
            Operation::List | Operation::Glob => format!("Let the agent list {paths}?"),
            Operation::Grep => format!("Let the agent search {paths}?"),
        };
        question + &self.reason.map(|reason| format!("\nReason: {reason:?}")).unwrap_or_default()
    }

    /// The host and port of a `network` request, or its Unix socket.
    pub fn destination(&self) -> String {
        match (self.host.unwrap_or_default(), self.port) {
            (host, Some(port)) if host.contains(':') => format!("[{host}]:{port}"),
            (host, Some(port)) => format!("{host}:{port}"),
            (socket, None) => socket.into(),
        }
    }
}

impl Permissions {
    /// Each thing that is asked for, such as `write "/srv/data"`.
    pub fn phrases(&self) -> Vec<String> {
        let read = self.file_system.read.iter().map(|path| format!("read {path:?}"));
        let write = self.file_system.write.iter().map(|path| format!("write {path:?}"));
        let hosts = self.network.hosts.iter().map(|host| format!("connect to {:?}", host.to_string()));
        let network = self.network.enabled.then(|| "use the whole network, and every service on this machine".into());
        network.into_iter().chain(write).chain(hosts).chain(read).collect()
    }
}

fn list(items: Vec<String>) -> String {
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
