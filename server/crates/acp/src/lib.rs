//! The front for the Agent Client Protocol, which Zed and JetBrains' editors speak.
//!
//! `front` answers requests. Each open session is a `chat`, whose events `feed` turns into updates
//! by way of `transcript` and `cards`, and into questions by way of `permission`.

mod cards;
mod chat;
mod feed;
mod folder;
mod front;
mod permission;
mod prompt;
mod settings;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Client, Error, ErrorCode, Lines, Result, on_receive_notification, on_receive_request,
};
use belay_seams::json_lines;
use tokio::io::{AsyncRead, AsyncWrite};

pub use folder::Setup;
use front::Front;

type Link = ConnectionTo<Client>;

/// How long turns and plugins have to end once the client has left them.
const GRACE: Duration = Duration::from_secs(5);

/// Serves one client until its input ends, and then cancels all turns.
pub async fn serve(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    setup: Setup,
) -> Result<()> {
    let front = Arc::new(Front::new(setup));
    let (asked, told) = (front.clone(), front.clone());
    let served = agent_client_protocol::Agent
        .v1()
        .on_receive_request(
            async move |request: acp::ClientRequest, responder: Responder, link: Link| {
                asked.request(request, responder, link);
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: acp::CancelNotification, _: Link| {
                told.cancel(&cancel.session_id);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Lines::new(
            json_lines::sink(output),
            json_lines::stream(input),
        ))
        .await;
    _ = tokio::time::timeout(GRACE, front.shutdown()).await;
    served
}

/// The request was well formed, and the message says why it failed.
fn failed(why: impl ToString) -> Error {
    Error::new(ErrorCode::INTERNAL_ERROR, why.to_string())
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, why.to_string())
}
