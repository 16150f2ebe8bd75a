//! The host's side: virtio-accel's device engine serves a split queue with tosavk.

use std::error::Error;

use tosavk::{Backend, Options};
use virtio_accel::core::{TransportByteSink, TransportByteSource};
use virtio_accel::device::{CommandOutcome, CommandProcessor, ObjectNamespace, ResourcePolicy};
use virtio_accel::proto::{
    HARD_MAX_REQUEST_BYTES, HARD_MAX_RESPONSE_BYTES, LoadProgramRequest, PROTOCOL_MAJOR, PROTOCOL_MINOR,
    RequestHeader, WireConfig,
};
use virtio_accel::split_queue::{DriverChain, ReclaimedChains, SplitQueue, SplitQueueError};
use virtio_accel::transport::{
    DeviceChain, DeviceQueue, DriverQueue, NotificationRecheck, PublishError, PublishedChain, QueueControl,
    QueueEpoch, QueueError, QueuePort, QueueSize, QueueState, UsedChain, UsedLength,
};

/// An artifact travels in one frame, behind its request.
pub const MAX_ARTIFACT_BYTES: usize =
    HARD_MAX_REQUEST_BYTES as usize - size_of::<RequestHeader>() - size_of::<LoadProgramRequest>();

const RING_SIZE: u16 = 8;
const BUDGET_BYTES: u64 = 1 << 30;

/// A device in the guest's own process: it serves each request as soon as the guest publishes it, where a
/// virtual machine monitor would be woken by a notification.
pub struct Device {
    pub config: WireConfig,
    ring: SplitQueue,
    engine: CommandProcessor<Backend>,
}

impl Device {
    pub fn new(mut options: Options) -> Result<Self, Box<dyn Error>> {
        // A guest refuses a device that offers larger artifacts than a frame can carry.
        options.limits.max_artifact_bytes = MAX_ARTIFACT_BYTES as u64;
        let backend = Backend::open(options)?;
        let config = WireConfig {
            protocol_major: PROTOCOL_MAJOR.into(),
            protocol_minor: PROTOCOL_MINOR.into(),
            command_queue_count: 1.into(),
            max_chain_descriptors: RING_SIZE.into(),
            max_request_bytes: HARD_MAX_REQUEST_BYTES.into(),
            max_response_bytes: HARD_MAX_RESPONSE_BYTES.into(),
        };
        let policy = ResourcePolicy::new(BUDGET_BYTES, BUDGET_BYTES).expect("the budgets are not zero");
        let engine = CommandProcessor::new(backend, &config, ObjectNamespace::new(1).unwrap(), policy)
            .map_err(|error| format!("starting the device engine: {error:?}"))?;

        let size = QueueSize::new(RING_SIZE).expect("the size is a power of two");
        let mut ring = SplitQueue::new(size, RING_SIZE).expect("a chain fits the ring");
        ring.configure(size).and_then(|()| ring.set_ready(true)).expect("the ring is new");
        Ok(Self { config, ring, engine })
    }

    // A monitor would ask the guest for a reset where this panics.
    fn serve(&mut self) {
        while let Some(mut chain) = self.ring.pop_available().expect("the ring is ready") {
            let (regions, request, response) = chain.io().expect("the chain is well formed").into_parts();
            let (request, mut response) =
                (TransportByteSource::new(request), TransportByteSink::new(response));
            let used = match self.engine.process(regions, &request, &mut response) {
                Ok(CommandOutcome::Response { used, .. }) => used,
                other => panic!("the device engine gave no response: {other:?}"),
            };
            self.ring.complete(chain, UsedLength::new(used)).expect("the response fits its chain");
        }
    }
}

impl QueuePort for Device {
    fn state(&self) -> QueueState {
        self.ring.state()
    }
}

impl DriverQueue for Device {
    type Chain = DriverChain;
    type Reclaimed = ReclaimedChains;
    type Error = SplitQueueError;

    fn publish(
        &mut self,
        chain: DriverChain,
    ) -> Result<PublishedChain, PublishError<DriverChain, Self::Error>> {
        self.ring.publish(chain).inspect(|_| self.serve())
    }

    fn pop_used(&mut self) -> Result<Option<UsedChain<DriverChain>>, QueueError<Self::Error>> {
        self.ring.pop_used()
    }

    fn disable_used_notifications(&mut self) -> Result<(), QueueError<Self::Error>> {
        self.ring.disable_used_notifications()
    }

    fn enable_used_notifications(&mut self) -> Result<NotificationRecheck, QueueError<Self::Error>> {
        self.ring.enable_used_notifications()
    }

    fn reset(&mut self, epoch: QueueEpoch) -> Result<ReclaimedChains, QueueError<Self::Error>> {
        let chains = DriverQueue::reset(&mut self.ring, epoch)?;
        let namespace = u16::try_from(epoch.get()).ok().and_then(ObjectNamespace::new);
        self.engine.reset(namespace.expect("few resets")).expect("the namespace is new");
        Ok(chains)
    }
}
