//! The error type for misuse and refusals, with its stable codes.
//! Outcomes, such as a script's exception, are results and not errors.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The argument that had the wrong type, if that is the error.
    pub mistyped_field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, serde::Serialize, ts_rs::TS)]
#[serde(rename_all = "snake_case")]
#[ts(rename = "ErrorCode")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidArguments,
    Closed,
    Aborted,
    NotFound,
    /// The conversation holds as much as it may.
    OverBudget,
    /// Any other failure of a file or a process.
    Io,
    CellHasObserver,
    /// What the results of `bash` call `InvalidArguments`.
    InvalidToolArguments,
    BackgroundCommandFailed,
    CommandFailed,
    CommandRequired,
    DangerousCommand,
    InvalidExecDir,
    InvalidShellConfig,
    NoInteractiveStdin,
    PathEscapesWorkspace,
    SessionIdRequired,
    StdinFailed,
    TooManySessions,
    UnknownSession,
    InvalidPatch,
    PatchFailed,
    PermissionDenied,
    UnknownEnvironment,
    Unreachable,
    AgentLimit,
    HostFailed,
    UnknownAgent,
    Database,
    InvalidCsv,
    /// The system or the JavaScript runtime refused something that should not fail.
    Internal,
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), mistyped_field: None }
    }
}

impl Error {
    pub fn aborted() -> Self {
        Code::Aborted.error("The call was aborted.")
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let code = match error.kind() {
            std::io::ErrorKind::NotFound => Code::NotFound,
            std::io::ErrorKind::InvalidInput => Code::InvalidArguments,
            std::io::ErrorKind::NotConnected => Code::Unreachable,
            _ => Code::Io,
        };
        code.error(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Code::Internal.error(error.to_string())
    }
}
