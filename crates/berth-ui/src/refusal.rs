//! Why a request gets no answer.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use berth_scenario::Error;
use serde_json::{Value, json};

use crate::limits::MAX_WORKING_TIME;

pub(crate) type Outcome<T> = Result<T, Refusal>;

#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    pub(crate) message: String,
    /// The key of the option at fault, beside which the page shows the message.
    pub(crate) field: Option<String>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), field: None }
    }

    pub(crate) fn bad_input(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Blames this option, unless another is blamed already.
    pub(crate) fn or_about(self, key: Option<&str>) -> Self {
        Self { field: self.field.or(key.map(str::to_owned)), ..self }
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({ "error": self.message, "field": self.field })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(cause) | Error::Usage(cause) => Self::bad_input(cause),
            Error::Failed(cause) => Self::new(StatusCode::BAD_GATEWAY, cause),
            // The only other interrupt is a client's leaving, and then nobody reads this.
            Error::Interrupted => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!(
                    "the question took more than {} minutes; choose fewer accelerators, or use the command line",
                    MAX_WORKING_TIME.as_secs() / 60
                ),
            ),
        }
    }
}

impl From<berth_plan::Error> for Refusal {
    fn from(error: berth_plan::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<berth_files::Error> for Refusal {
    fn from(error: berth_files::Error) -> Self {
        Self::bad_input(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, json_response(self.to_json().to_string())).into_response()
    }
}

pub(crate) fn json_response(json: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json + "\n").into_response()
}
