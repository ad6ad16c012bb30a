//! Goes through a scan's objects one at a time, for commands that need more than verdicts.

use std::{panic, thread};

use kyverno_engine::{Arena, Inputs, Request};

use super::{ObjectStream, StreamContext, WORKER_STACK_BYTES};
use crate::base::error::{Error, Result};
use crate::model::batch::Origin;

/// Takes one object, as a request that is ready to be judged.
pub type VisitRequest<'v> =
    dyn for<'a> FnMut(&'a StreamContext, &'a Arena, Request<'a>, Origin<'a>) + Send + 'v;

/// Calls `visit` for each object of the streams, in order.
pub fn for_each_request(
    streams: Vec<ObjectStream>,
    inputs: &Inputs,
    visit: &mut VisitRequest<'_>,
) -> Result<()> {
    // The main thread's stack is too small for the deepest expression that the engine accepts.
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(WORKER_STACK_BYTES);
        let worker = builder.spawn_scoped(scope, || visit_all(streams, inputs, visit));
        let outcome = worker.map_err(Error::Thread)?.join();
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause));
        Ok(())
    })
}

fn visit_all(streams: Vec<ObjectStream>, inputs: &Inputs, visit: &mut VisitRequest<'_>) {
    let mut arena = Arena::new();
    for ObjectStream { batches, context } in streams {
        for batch in batches {
            batch.for_each(&mut arena, &mut |arena, object, resource_type, origin| {
                let mut request = Request::new(object, resource_type);
                request.mode = context.mode;
                request.inputs = inputs;
                request.lookup = &*context.lookup;
                visit(&context, arena, request, origin);
            });
        }
    }
}
