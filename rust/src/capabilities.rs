//! The TOSA capability query. A descriptor covers one exact target, so this lists each base profile and the
//! target with everything; `load_program` takes the targets between them too.

use virtio_accel_tosa::{
    CapabilityDescriptor, DType, DTypeCapability, DTypeConstraints, ExtensionSet, GraphCapabilities, Level,
    Op, OperatorCapability, OperatorConstraints, ProfileSet, RuntimeConditionSupport, Target,
    TosaCapabilityProvider, ValueRoles, Version,
};

impl TosaCapabilityProvider for crate::Backend {
    fn tosa_capabilities(&self) -> &'static [CapabilityDescriptor] {
        DESCRIPTORS
    }
}

macro_rules! dtypes {
    ($($name:ident)*) => {
        &[
            DTypeCapability::constrained(DType::SHAPE, ValueRoles::CONSTANT, DTypeConstraints::PARAMETER_ONLY),
            $(DTypeCapability::new(DType::$name, ValueRoles::ALL)),*
        ]
    };
}

/// The operators of both profiles, and then the given ones.
macro_rules! operators {
    (@list $($name:ident)*) => { &[$(operator(Op::$name)),*] };
    ($($name:ident)*) => {
        operators!(@list
            ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D MATMUL MAX_POOL2D TRANSPOSE_CONV2D CLAMP ADD INTDIV
            LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL SUB
            ABS LOGICAL_NOT NEGATE SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY REDUCE_MAX
            REDUCE_MIN REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER RESIZE CAST
            CONST IDENTITY CONST_SHAPE $($name)*)
    };
}

const fn operator(op: Op) -> OperatorCapability {
    match op {
        Op::PAD | Op::RESHAPE | Op::SLICE | Op::TILE | Op::RESIZE => {
            OperatorCapability::constrained(op, OperatorConstraints::CONSTANT_PARAMETERS)
        }
        _ => OperatorCapability::new(op),
    }
}

const fn target(profiles: ProfileSet, extensions: ExtensionSet) -> Target {
    Target::new(Version::TOSA_1_0, profiles, Level::Level8K, extensions)
}

const ONE_BLOCK: GraphCapabilities = GraphCapabilities {
    max_regions: 1,
    max_blocks: 1,
    dynamic_shapes: false,
    runtime_conditions: RuntimeConditionSupport::AdvisoryOnly,
};

const DESCRIPTORS: &[CapabilityDescriptor] = &[
    CapabilityDescriptor {
        target: target(ProfileSet::INTEGER, ExtensionSet::NONE),
        dtypes: dtypes!(BOOL INT8 INT16 INT32),
        operators: operators!(
            ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR BITWISE_NOT CLZ TABLE RESCALE
        ),
        graph: ONE_BLOCK,
    },
    CapabilityDescriptor {
        target: target(ProfileSet::FLOATING_POINT, ExtensionSet::NONE),
        dtypes: dtypes!(BOOL INT8 INT16 INT32 FP16 FP32),
        operators: operators!(ERF SIGMOID TANH POW CEIL COS EXP FLOOR LOG RECIPROCAL RSQRT SIN REDUCE_PRODUCT),
        graph: ONE_BLOCK,
    },
    CapabilityDescriptor {
        target: target(ProfileSet::ALL, ExtensionSet::ALL),
        dtypes: dtypes!(BOOL INT4 INT8 INT16 INT32 INT48 FP16 FP32 BF16 FP8E4M3 FP8E5M2),
        operators: operators!(
            ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR BITWISE_NOT CLZ TABLE RESCALE
            ERF SIGMOID TANH POW CEIL COS EXP FLOOR LOG RECIPROCAL RSQRT SIN REDUCE_PRODUCT
            FFT2D RFFT2D COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE VARIABLE_READ
        ),
        // Only the limits on operators and nesting bound the blocks.
        graph: GraphCapabilities { max_regions: usize::MAX, max_blocks: usize::MAX, ..ONE_BLOCK },
    },
];
