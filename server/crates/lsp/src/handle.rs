//! The way to the front's state from a handler or a task: closures, run in the order of the calls.

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tower_lsp_server::jsonrpc::Result;

use crate::front::{Front, Input};

#[derive(Clone)]
pub struct Handle(pub mpsc::UnboundedSender<Input>);

impl Handle {
    pub fn tell(&self, job: impl FnOnce(&mut Front) + Send + 'static) {
        self.start(|front| {
            job(front);
            Box::pin(async {})
        });
    }

    /// Like `tell`, for a job that awaits; see `run`.
    pub fn start(
        &self,
        job: impl for<'a> FnOnce(&'a mut Front) -> BoxFuture<'a, ()> + Send + 'static,
    ) {
        _ = self.0.send(Input::Run(Box::new(job)));
    }

    /// Fails once the server is ending. The front itself must never wait for this.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Front) -> T + Send + 'static,
    ) -> Result<T> {
        self.run(|front| Box::pin(std::future::ready(job(front))))
            .await
    }

    /// Like `ask`, for a job that awaits. Nothing else happens meanwhile, so it must not wait for
    /// the client or for a turn.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl for<'a> FnOnce(&'a mut Front) -> BoxFuture<'a, T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.start(|front| Box::pin(async move { _ = reply.send(job(front).await) }));
        answer
            .await
            .map_err(|_| crate::failed("the server is ending"))
    }
}
