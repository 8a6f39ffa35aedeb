//! A process tree, as the host sees it through its keeper, and the pool of idle keepers.

use std::fs::File;
use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use sys::confine::View;
use sys::errors::OsError;
use sys::process::Pid;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use wire::keeper::{Exit, FromKeeper, Start, Streams, ToKeeper};
use wire::sandbox::Layout;

use crate::program::{self, Process, Receiver, Sender};

const MAX_MESSAGE_BYTES: usize = 1 << 16;
const MAX_IDLE_KEEPERS: usize = 16;
/// All idle keepers but one exit after being idle for this long.
const LINGER: Duration = Duration::from_millis(250);
/// How long to wait for a keeper's answer before sending it SIGCONT, in case a command has stopped it with SIGSTOP.
const ANSWER_TIME: Duration = Duration::from_millis(20);

static IDLE: Mutex<Vec<(Instant, Keeper)>> = Mutex::new(Vec::new());
/// Limits how many commands start at once. A burst would fill the system's run queue and delay the host's own thread.
static STARTING: Semaphore = Semaphore::const_new(2);

struct Keeper {
    process: Process,
    sender: Sender,
    receiver: Receiver,
}

struct Launched {
    pid: i32,
    has_notifications: bool,
}

impl Keeper {
    fn start() -> io::Result<Self> {
        let (process, sender, receiver) = program::start("keeper", &[], &[], None)?;
        Ok(Self { process, sender, receiver })
    }

    async fn receive(&mut self) -> io::Result<FromKeeper> {
        postcard::from_bytes(self.receiver.next(MAX_MESSAGE_BYTES).await?).map_err(io::Error::other)
    }

    /// Receives a message that the keeper owes us. While it is late, the keeper is resumed in case it was stopped.
    async fn receive_answer(&mut self) -> io::Result<FromKeeper> {
        loop {
            match tokio::time::timeout(ANSWER_TIME, self.receive()).await {
                Ok(answer) => return answer,
                Err(_) => self.process.resume(),
            }
        }
    }

    /// Has the keeper start a command. A late answer to a count of the previous command's processes is skipped.
    async fn launch(&mut self, start: &ToKeeper, env: &[u8]) -> io::Result<Result<Launched, String>> {
        self.sender.send_with_body(start, env.to_vec())?;
        loop {
            match self.receive_answer().await? {
                FromKeeper::Started { pid, has_notifications } => return Ok(Ok(Launched { pid, has_notifications })),
                FromKeeper::Failed(reason) => return Ok(Err(reason)),
                _ => {}
            }
        }
    }

    fn rest(self) {
        let mut idle = IDLE.lock();
        if idle.len() < MAX_IDLE_KEEPERS {
            idle.push((Instant::now() + LINGER, self));
        }
        if idle.len() > 1 {
            tokio::spawn(async {
                tokio::time::sleep(LINGER).await;
                let mut idle = IDLE.lock();
                let extra = idle.len().saturating_sub(1);
                idle.extract_if(..extra, |(departure, _)| *departure <= Instant::now()).for_each(drop);
            });
        }
    }
}

/// Starts an idle keeper if there is none, so that the first command need not wait for one.
pub fn warm_keeper() {
    if IDLE.lock().is_empty()
        && let Ok(keeper) = Keeper::start()
    {
        keeper.rest();
    }
}

/// Has a new keeper build a view: the mount namespace that confined commands join. The inner error means that the
/// system refused, and the outer one that the attempt could not be made.
pub async fn build_view(layout: Layout) -> io::Result<Result<View, String>> {
    let mut keeper = Keeper::start()?;
    keeper.sender.send(&ToKeeper::BuildView(layout))?;
    match keeper.receive().await {
        Ok(FromKeeper::Failed(reason)) => Ok(Err(reason)),
        Ok(_) => Ok(View::new(keeper.receiver.take_files()).map_err(|error| error.to_string())),
        // The keeper died without answering. A system call filter may kill a process that tries to make a namespace.
        Err(_) => Ok(Err(format!("its process ended ({})", keeper.process.stop().await?))),
    }
}

/// A command that has just started. Its streams are non-blocking.
pub struct Started {
    pub tree: Tree,
    pub output: File,
    pub input: Option<File>,
    pub keeper: Option<Pid>,
    /// For a confined command, the descriptor on which the host hears of the system calls that wait for its decision.
    pub notifications: Option<File>,
    /// The host's end of the socket that [`Start::has_channel`] asks for.
    pub channel: Option<File>,
}

#[derive(Debug)]
pub enum Event {
    Exited(Exit),
    Empty,
    Census(u32),
    /// The keeper has died. The host has killed the leader's process group itself, if the leader was still running.
    Lost,
}

/// A command's process tree. Dropping this kills the tree.
pub struct Tree {
    pub pid: i32,
    /// `None` once the tree is empty or the keeper is lost.
    keeper: Option<Keeper>,
    exited: bool,
    /// When to check next whether the keeper was stopped with SIGSTOP. Set once the tree has been told to end.
    next_look: Option<Instant>,
    is_killing: bool,
}

impl Tree {
    /// Starts a command under a keeper. Dropping the future leaves nothing running.
    pub async fn start(start: Start, env: Vec<u8>) -> io::Result<Started> {
        let _turn = STARTING.acquire().await;
        // Launch in a task of its own, which cannot be dropped halfway. That would kill the keeper, and leave a command
        // that it had already started without one.
        tokio::spawn(Self::launch(start, env)).await?
    }

    async fn launch(start: Start, env: Vec<u8>) -> io::Result<Started> {
        let has_input = start.streams != Streams::Output;
        let has_channel = start.has_channel;
        let start = ToKeeper::Start(start);
        let (mut keeper, launched) = loop {
            let idle = IDLE.lock().pop();
            let was_idle = idle.is_some();
            let mut keeper = idle.map_or_else(Keeper::start, |(_, keeper)| Ok(keeper))?;
            match keeper.launch(&start, &env).await {
                Ok(launched) => break (keeper, launched),
                // The keeper died while idle and never saw this command, so it is safe to try another.
                Err(error) if was_idle && error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(_) => {
                    return Err(io::Error::other(format!(
                        "its keeper process ended ({})",
                        keeper.process.stop().await?
                    )));
                }
            }
        };
        let Launched { pid, has_notifications } = match launched {
            Ok(launched) => launched,
            Err(reason) => {
                keeper.rest();
                return Err(io::Error::other(reason));
            }
        };
        let mut files = keeper.receiver.take_files().into_iter();
        let keeper_id = keeper.process.pid();
        let tree = Self { pid, keeper: Some(keeper), exited: false, next_look: None, is_killing: false };
        // A descriptor is missing if the host is at its limit of open files: the kernel drops those that do not fit.
        let mut next = || files.next().ok_or(OsError::TooManyOpenFiles);
        let output = next()?;
        let input = has_input.then(&mut next).transpose()?;
        let channel = has_channel.then(&mut next).transpose()?;
        let notifications = has_notifications.then(next).transpose()?;
        Ok(Started { tree, output, input, keeper: keeper_id, notifications, channel })
    }

    pub fn is_empty(&self) -> bool {
        self.keeper.is_none()
    }

    pub(super) fn send(&mut self, message: ToKeeper) {
        self.is_killing |= matches!(message, ToKeeper::Kill);
        self.next_look = self.next_look.or((!matches!(message, ToKeeper::Count)).then(|| Instant::now() + ANSWER_TIME));
        // A failure to send is ignored, because `next` notices a keeper that is gone.
        let _ = self.keeper.as_ref().map(|keeper| keeper.sender.send(&message));
    }

    pub async fn kill(&mut self) {
        self.send(ToKeeper::Kill);
        while !self.is_empty() {
            self.next().await;
        }
    }

    /// Waits for the tree's next event. Once the tree is empty, this never returns.
    pub async fn next(&mut self) -> Event {
        let Some(keeper) = &mut self.keeper else { return std::future::pending().await };
        let message = loop {
            let Some(next_look) = &mut self.next_look else { break keeper.receive().await };
            if let Ok(message) = tokio::time::timeout_at(*next_look, keeper.receive()).await {
                break message;
            }
            *next_look = Instant::now() + ANSWER_TIME;
            // A command can stop its keeper again and again, so the host kills the processes itself. A stopped keeper
            // reaps nothing, so these ids cannot have been reused.
            if self.is_killing && keeper.process.is_stopped() {
                let leader = (!self.exited).then_some(Pid(self.pid));
                for child in keeper.process.children().into_iter().chain(leader) {
                    child.kill_group();
                    child.kill();
                }
            }
            keeper.process.resume();
        };
        let (event, empty) = match message {
            Ok(FromKeeper::Exited { exit, empty }) => {
                tracing::debug!(pid = self.pid, ?exit, has_survivors = !empty, "a command ended");
                (Event::Exited(exit), empty)
            }
            Ok(FromKeeper::Empty) => (Event::Empty, true),
            Ok(FromKeeper::Census(count)) => (Event::Census(count), false),
            _ => {
                if !self.exited {
                    Pid(self.pid).kill_group();
                }
                tracing::warn!(pid = self.pid, "a command lost its keeper");
                self.keeper = None;
                return Event::Lost;
            }
        };
        self.exited |= matches!(event, Event::Exited(_));
        if let Some(keeper) = self.keeper.take_if(|_| empty) {
            keeper.rest();
        }
        event
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let Some(keeper) = self.keeper.take() else { return };
        let runtime = keeper.sender.runtime();
        let mut tree = Self { keeper: Some(keeper), ..*self };
        runtime.spawn(async move { tree.kill().await });
    }
}
