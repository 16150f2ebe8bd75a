//! virtio-accel's guest client over a transport. The client writes each request and checks each response.

// The client returns a refused request whole, in its error.
#![allow(clippy::result_large_err)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use virtio_accel_guest::{
    Completion, GuestClient, GuestConfig, Operation, RequestPoll, StartErrorKind, StartResult,
};
use virtio_accel_proto::{
    HARD_MAX_CHAIN_DESCRIPTORS, HARD_MAX_REQUEST_BYTES, MIN_MAX_RESPONSE_BYTES, RequestHeader,
    ResponseHeader, StatusCode, WireConfig,
};
use virtio_accel_transport::{
    ByteAccessError, ChainId, DriverChainBuffer, DriverQueue, NotificationHint, NotificationRecheck,
    PublishError, PublishedChain, QueueEpoch, QueueError, QueuePort, QueueSize, QueueState, ReadableBytes,
    ReclaimedChain, UsedChain, UsedLength, WritableBytes,
};

use crate::{Error, Result, Transport};

#[derive(Debug, Default)]
struct Frames {
    /// Without the data that follows it, which goes from its caller straight to the transport.
    request: Vec<u8>,
    data_bytes: usize,
    /// Likewise without the data, which goes from the transport straight to its caller.
    response: Vec<u8>,
    /// How long the whole response may be, and is.
    room: usize,
    used: usize,
}

/// There is one, which each request uses in turn.
#[derive(Clone, Debug, Default)]
pub struct Chain(Arc<Mutex<Frames>>);

impl Chain {
    fn frames(&self) -> MutexGuard<'_, Frames> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DriverChainBuffer for Chain {
    type Error = ByteAccessError;

    fn device_readable_len(&self) -> u64 {
        let frames = self.frames();
        (frames.request.len() + frames.data_bytes) as u64
    }

    fn device_writable_len(&self) -> u64 {
        self.frames().room as u64
    }

    fn write_device_readable(
        &mut self,
        offset: u64,
        source: &[u8],
    ) -> std::result::Result<(), ByteAccessError> {
        self.frames().request.write_at(offset, source)
    }

    fn read_device_writable(
        &self,
        offset: u64,
        target: &mut [u8],
    ) -> std::result::Result<(), ByteAccessError> {
        self.frames().response.read_at(offset, target)
    }
}

/// Holds the chain between the client's two halves of a request, while [`Client::call`] makes the exchange.
pub struct Queue(Option<Chain>);

const CHAIN_ID: ChainId = ChainId::new(QueueEpoch::INITIAL, 0);
type QueueResult<T> = std::result::Result<T, QueueError<()>>;

impl QueuePort for Queue {
    fn state(&self) -> QueueState {
        let size = QueueSize::new(HARD_MAX_CHAIN_DESCRIPTORS).expect("it is a power of two");
        QueueState::new(size, Some(size), true, QueueEpoch::INITIAL).expect("it has a size")
    }
}

impl DriverQueue for Queue {
    type Chain = Chain;
    type Reclaimed = Option<ReclaimedChain<Chain>>;
    type Error = ();

    fn publish(&mut self, chain: Chain) -> std::result::Result<PublishedChain, PublishError<Chain, ()>> {
        self.0 = Some(chain);
        Ok(PublishedChain::new(CHAIN_ID, NotificationHint::Suppressed))
    }

    fn pop_used(&mut self) -> QueueResult<Option<UsedChain<Chain>>> {
        Ok(self.0.take().map(|chain| {
            let used = UsedLength::new(chain.frames().used as u32);
            UsedChain::new(CHAIN_ID, used, chain)
        }))
    }

    fn disable_used_notifications(&mut self) -> QueueResult<()> {
        Ok(())
    }

    fn enable_used_notifications(&mut self) -> QueueResult<NotificationRecheck> {
        Ok(NotificationRecheck::Idle)
    }

    // A device is reset by opening its transport again.
    fn reset(&mut self, _: QueueEpoch) -> QueueResult<Self::Reclaimed> {
        Err(QueueError::NotReady)
    }
}

/// The parts of a frame beside its header and what the client writes.
#[derive(Default)]
pub struct Data<'a> {
    pub sent: &'a [u8],
    pub received: &'a mut [u8],
}

/// Gives back the operation, and so the handle of a release that did not happen.
pub struct Failure<O>(pub Error, pub Option<O>);

impl<O> From<Failure<O>> for Error {
    fn from(failure: Failure<O>) -> Self {
        failure.0
    }
}

pub struct Client {
    client: GuestClient<Queue>,
    transport: Box<dyn Transport>,
    chain: Chain,
    /// Why no further request can be made.
    broken: Option<Error>,
}

impl Client {
    pub fn new(transport: Box<dyn Transport>) -> Result<Self> {
        // The client refuses a device whose largest artifact would not fit a frame, but a transport's frames may
        // be smaller than its device's. So `call` holds each request to the transport's.
        let widest = WireConfig { max_request_bytes: HARD_MAX_REQUEST_BYTES.into(), ..transport.config() };
        let config = transport.config().validate().ok().and_then(|()| GuestConfig::new(widest, 0, 1).ok());
        let client = config.and_then(|config| GuestClient::new(Queue(None), config).ok());
        let client = client.ok_or_else(|| Error::new("the device does not speak virtio-accel 1"))?;
        Ok(Self { client, transport, chain: Chain::default(), broken: None })
    }

    /// Makes one request, for which `start` writes exactly `body_bytes` after the header.
    pub fn call<O: Operation>(
        &mut self,
        body_bytes: usize,
        data: Data,
        start: impl FnOnce(&mut GuestClient<Queue>, Chain) -> StartResult<Queue, O>,
    ) -> std::result::Result<O::Output, Failure<O>> {
        const HEADER_BYTES: usize = size_of::<ResponseHeader>();
        if let Some(cause) = &self.broken {
            return Err(Failure(cause.clone(), None));
        }
        let request_bytes = size_of::<RequestHeader>() + body_bytes + data.sent.len();
        let most = self.transport.config().max_request_bytes.get() as usize;
        if request_bytes > most {
            let message =
                format!("a request of {request_bytes} bytes does not fit the device's frames of {most}");
            return Err(Failure(Error::limit(message), None));
        }
        let room = (HEADER_BYTES + data.received.len()).max(MIN_MAX_RESPONSE_BYTES as usize);
        {
            let frames = &mut *self.chain.frames();
            frames.request.resize(size_of::<RequestHeader>() + body_bytes, 0);
            frames.response.resize(room - data.received.len(), 0);
            (frames.data_bytes, frames.room) = (data.sent.len(), room);
        }
        let pending = start(&mut self.client, self.chain.clone()).map_err(|refused| {
            let (_, operation, kind) = refused.into_parts();
            let status = match kind {
                StartErrorKind::NeedsReset => StatusCode::DEVICE_LOST,
                StartErrorKind::DeviceLimit | StartErrorKind::RequestCapacity { .. } => {
                    StatusCode::RESOURCE_LIMIT
                }
                _ => StatusCode::INVALID_ARGUMENT,
            };
            Failure(Error::refusal(operation.opcode(), status), Some(operation))
        })?;
        let opcode = pending.operation().opcode();
        let exchanged = {
            let frames = &mut *self.chain.frames();
            let (header, rest) = frames.response.split_at_mut(HEADER_BYTES);
            let response = &mut [header, data.received, rest];
            self.transport.exchange(&[&frames.request, data.sent], response).map(|used| frames.used = used)
        };
        let cause = match exchanged.map(|()| self.client.poll(pending)) {
            Ok(RequestPoll::Ready(Completion::Success { output, .. })) => return Ok(output),
            Ok(RequestPoll::Ready(Completion::DeviceError { status, operation, .. })) => {
                return Err(Failure(Error::refusal(opcode, status), Some(operation)));
            }
            Ok(_) => Error::new(format!("the device gave no valid response to {opcode:?}")),
            Err(cause) => cause,
        };
        Err(Failure(self.broken.insert(cause).clone(), None))
    }
}
