//! Misuse and refusals, each with a stable code. Outcomes, such as a script's exception, are data and never come here.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidArguments,
    Closed,
    CellHasObserver,
    /// The system or the JavaScript runtime refused something that should not fail.
    Internal,
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }
}
