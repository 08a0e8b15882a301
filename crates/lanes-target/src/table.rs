//! The one table of instructions.
//!
//! A row defines an [`Op`] as the machine instruction of that mnemonic, on operands of those classes and sizes.
//! The encoder reads the row's encoding and not its mnemonic; the decoder check reads its mnemonic and not its
//! encoding. Most rows serve both instruction sets.

use crate::Class::{self, Mask, Scalar, Vector};

/// Where an operand is encoded, and so what it may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// A register in ModRM.reg.
    Reg,
    /// A register in the prefix.
    Vvvv,
    /// A register or memory in ModRM.rm.
    Rm,
    /// The same, but only a register.
    RmReg,
    /// The same, but only memory.
    Mem,
    /// A register in the high half of the immediate.
    Is4,
    /// A mask register that leaves the other lanes alone: `{k}`.
    Merging,
    /// A mask register that clears the other lanes: `{k}{z}`.
    Zeroing,
}

/// How much of a register or of memory an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// All that its class has.
    Full,
    /// The low half of a vector.
    Half,
    /// The low bytes of a scalar, or of an XMM register.
    Bytes(u8),
}

/// What an instruction does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is the result.
    Def,
    /// It is read. Memory that a store writes counts too, since its address is read.
    Use,
    /// It is read and becomes the result, as in x86's two-address form.
    Tied,
    /// It is read and destroyed, as the mask of a gather is.
    Consumed,
}

/// One operand of an instruction.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Slot {
    pub role: Role,
    pub class: Class,
    pub field: Field,
    pub size: Size,
}

/// The family of an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    /// VEX.256 under AVX2, and EVEX.512 under AVX-512.
    Wide,
    /// VEX.128 under AVX2, and EVEX.128 under AVX-512.
    Narrow,
    /// VEX.L0 under both.
    VexL0,
    /// VEX.L1 under both.
    VexL1,
    /// REX.
    Legacy,
}

/// An opcode, as Intel's manual gives it.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    /// Its family.
    pub prefix: Prefix,
    /// The mandatory prefix byte, or 0.
    pub mandatory: u8,
    /// The opcode's escape bytes and last byte, such as `0x0f_38_40`.
    pub opcode: u32,
    /// The W bit.
    pub w: bool,
    /// What ModRM.reg holds, if no operand is there.
    pub digit: u8,
}

/// All about one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Its name in Intel's syntax.
    pub mnemonic: &'static str,
    /// Its operands in Intel's order, with a mask register last.
    pub slots: &'static [Slot],
    /// Whether an immediate byte follows them.
    pub has_imm: bool,
    /// Whether its two arguments may change places.
    pub commutes: bool,
    /// Roughly what it costs, in simple instructions.
    pub cost: u8,
    /// Its bytes.
    pub encoding: Encoding,
}

impl Row {
    /// The slots of the instruction's arguments.
    pub fn args(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().filter(|slot| slot.role != Role::Def)
    }

    /// The class of its result.
    pub fn result(&self) -> Option<Class> {
        self.slots.iter().find(|slot| matches!(slot.role, Role::Def | Role::Tied)).map(|slot| slot.class)
    }
}

macro_rules! forms {
    ($($name:ident = $($role:ident $class:ident $field:ident $($size:expr)?),*;)*) => {$(
        const $name: &[Slot] = &[$(
            Slot { role: Role::$role, class: $class, field: Field::$field, size: [$($size,)? Size::Full][0] }
        ),*];
    )*};
}

use Size::{Bytes, Half};
forms! {
    UNARY = Def Vector Reg, Use Vector Rm;
    BINARY = Def Vector Reg, Use Vector Vvvv, Use Vector Rm;
    SHIFT_BY = Def Vector Vvvv, Use Vector RmReg;
    WIDEN = Def Vector Reg, Use Vector Rm Half;
    NARROW = Def Vector Reg Half, Use Vector Rm;
    BROADCAST = Def Vector Reg, Use Vector Rm Bytes(4);
    INSERT = Def Vector Reg Bytes(4), Use Scalar Rm Bytes(4);
    COMPARE = Def Mask Reg, Use Vector Vvvv, Use Vector Rm;
    BLEND_VECTOR = Def Vector Reg, Use Vector Vvvv, Use Vector Rm, Use Mask Is4;
    BLEND_MASK = Def Vector Reg, Use Vector Vvvv, Use Vector Rm, Use Mask Merging;
    COMPRESS = Def Vector RmReg, Use Vector Reg, Use Mask Zeroing;
    LOGIC = Def Mask Reg, Use Mask Vvvv, Use Mask RmReg;
    FROM_MASK = Def Vector Reg, Use Mask RmReg;
    TO_MASK = Def Mask Reg, Use Vector RmReg;
    BITS = Def Scalar Reg Bytes(4), Use Mask RmReg;
    TEST_VECTORS = Use Mask Reg, Use Mask Rm;
    TEST_MASKS = Use Mask Reg, Use Mask RmReg;
    LOAD_VECTOR = Def Vector Reg, Use Mask Vvvv, Use Vector Mem;
    LOAD_MASK = Def Vector Reg, Use Vector Mem, Use Mask Zeroing;
    STORE_VECTOR = Use Vector Mem, Use Mask Vvvv, Use Vector Reg;
    STORE_MASK = Use Vector Mem, Use Vector Reg, Use Mask Merging;
    GATHER_VECTOR = Def Vector Reg, Use Vector Mem Bytes(4), Consumed Mask Vvvv;
    GATHER_MASK = Def Vector Reg, Use Vector Mem Bytes(4), Consumed Mask Merging;
    VECTOR_OUT = Use Vector Mem, Use Vector Reg;
    MASK_IN = Def Mask Reg, Use Mask Rm;
    MASK_OUT = Use Mask Mem, Use Mask Reg;
    ALU = Tied Scalar Reg, Use Scalar Rm;
    SHIFT = Def Scalar Reg, Use Scalar Rm, Use Scalar Vvvv;
    CMP = Use Scalar Reg, Use Scalar Rm;
    LEA = Def Scalar Reg, Use Scalar Mem;
    IN_1 = Def Scalar Reg Bytes(4), Use Scalar Mem Bytes(1);
    IN_2 = Def Scalar Reg Bytes(4), Use Scalar Mem Bytes(2);
    IN_4 = Def Scalar Reg Bytes(4), Use Scalar Rm Bytes(4);
    IN_SIGNED = Def Scalar Reg, Use Scalar Rm Bytes(4);
    IN_8 = Def Scalar Reg, Use Scalar Rm;
    OUT_1 = Use Scalar Mem Bytes(1), Use Scalar Reg Bytes(1);
    OUT_2 = Use Scalar Mem Bytes(2), Use Scalar Reg Bytes(2);
    OUT_4 = Use Scalar Mem Bytes(4), Use Scalar Reg Bytes(4);
    OUT_8 = Use Scalar Mem, Use Scalar Reg;
}

const PLAIN: u8 = 0;
const COMMUTES: u8 = 1;
const IMM: u8 = 2;

macro_rules! table {
    ($($name:ident $mnemonic:literal $form:ident $kind:ident $cost:literal,
        $prefix:ident $mandatory:literal $opcode:literal $w:literal $(/ $digit:literal)?;)*) => {
        /// A machine instruction.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op { $(#[doc = concat!("`", $mnemonic, "`")] $name,)* }

        impl Op {
            /// Every one, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its row.
            pub fn row(self) -> &'static Row {
                static ROWS: &[Row] = &[$(Row {
                    mnemonic: $mnemonic,
                    slots: $form,
                    has_imm: $kind == IMM,
                    commutes: $kind == COMMUTES,
                    cost: $cost,
                    encoding: Encoding {
                        prefix: Prefix::$prefix,
                        mandatory: $mandatory,
                        opcode: $opcode,
                        w: $w == 1,
                        digit: [$($digit,)? 0][0],
                    },
                }),*];
                &ROWS[self as usize]
            }
        }
    };
}

table! {
    // Both instruction sets.
    Add          "vpaddd"       BINARY        COMMUTES 1,  Wide   0x66 0x0f_fe    0;
    Sub          "vpsubd"       BINARY        PLAIN    1,  Wide   0x66 0x0f_fa    0;
    Mul          "vpmulld"      BINARY        COMMUTES 2,  Wide   0x66 0x0f_38_40 0;
    MulEven      "vpmuludq"     BINARY        COMMUTES 1,  Wide   0x66 0x0f_f4    1;
    And          "vandps"       BINARY        COMMUTES 1,  Wide   0    0x0f_54    0;
    AndNot       "vandnps"      BINARY        PLAIN    1,  Wide   0    0x0f_55    0;
    Or           "vorps"        BINARY        COMMUTES 1,  Wide   0    0x0f_56    0;
    Xor          "vxorps"       BINARY        COMMUTES 1,  Wide   0    0x0f_57    0;
    Smin         "vpminsd"      BINARY        COMMUTES 1,  Wide   0x66 0x0f_38_39 0;
    Umin         "vpminud"      BINARY        COMMUTES 1,  Wide   0x66 0x0f_38_3b 0;
    Smax         "vpmaxsd"      BINARY        COMMUTES 1,  Wide   0x66 0x0f_38_3d 0;
    Umax         "vpmaxud"      BINARY        COMMUTES 1,  Wide   0x66 0x0f_38_3f 0;
    Lshr         "vpsrlvd"      BINARY        PLAIN    1,  Wide   0x66 0x0f_38_45 0;
    Ashr         "vpsravd"      BINARY        PLAIN    1,  Wide   0x66 0x0f_38_46 0;
    Shl          "vpsllvd"      BINARY        PLAIN    1,  Wide   0x66 0x0f_38_47 0;
    LshrBy       "vpsrld"       SHIFT_BY      IMM      1,  Wide   0x66 0x0f_72    0 /2;
    AshrBy       "vpsrad"       SHIFT_BY      IMM      1,  Wide   0x66 0x0f_72    0 /4;
    ShlBy        "vpslld"       SHIFT_BY      IMM      1,  Wide   0x66 0x0f_72    0 /6;
    LshrPairsBy  "vpsrlq"       SHIFT_BY      IMM      1,  Wide   0x66 0x0f_73    1 /2;
    AddPairs     "vpaddq"       BINARY        COMMUTES 1,  Wide   0x66 0x0f_d4    1;
    Equal        "vpcmpeqd"     COMPARE       COMMUTES 1,  Wide   0x66 0x0f_76    0;
    Greater      "vpcmpgtd"     COMPARE       PLAIN    1,  Wide   0x66 0x0f_66    0;
    AddF32       "vaddps"       BINARY        COMMUTES 1,  Wide   0    0x0f_58    0;
    MulF32       "vmulps"       BINARY        COMMUTES 1,  Wide   0    0x0f_59    0;
    SubF32       "vsubps"       BINARY        PLAIN    1,  Wide   0    0x0f_5c    0;
    MinF32       "vminps"       BINARY        PLAIN    1,  Wide   0    0x0f_5d    0;
    DivF32       "vdivps"       BINARY        PLAIN    10, Wide   0    0x0f_5e    0;
    MaxF32       "vmaxps"       BINARY        PLAIN    1,  Wide   0    0x0f_5f    0;
    SqrtF32      "vsqrtps"      UNARY         PLAIN    12, Wide   0    0x0f_51    0;
    CompareF32   "vcmpps"       COMPARE       IMM      1,  Wide   0    0x0f_c2    0;
    AddF64       "vaddpd"       BINARY        COMMUTES 1,  Wide   0x66 0x0f_58    1;
    MulF64       "vmulpd"       BINARY        COMMUTES 1,  Wide   0x66 0x0f_59    1;
    SubF64       "vsubpd"       BINARY        PLAIN    1,  Wide   0x66 0x0f_5c    1;
    MinF64       "vminpd"       BINARY        PLAIN    1,  Wide   0x66 0x0f_5d    1;
    DivF64       "vdivpd"       BINARY        PLAIN    14, Wide   0x66 0x0f_5e    1;
    MaxF64       "vmaxpd"       BINARY        PLAIN    1,  Wide   0x66 0x0f_5f    1;
    SqrtF64      "vsqrtpd"      UNARY         PLAIN    24, Wide   0x66 0x0f_51    1;
    CompareF64   "vcmppd"       COMPARE       IMM      1,  Wide   0x66 0x0f_c2    1;
    IntToF32     "vcvtdq2ps"    UNARY         PLAIN    1,  Wide   0    0x0f_5b    0;
    F32ToInt     "vcvttps2dq"   UNARY         PLAIN    1,  Wide   0xf3 0x0f_5b    0;
    F32ToF64     "vcvtps2pd"    WIDEN         PLAIN    2,  Wide   0    0x0f_5a    0;
    F64ToF32     "vcvtpd2ps"    NARROW        PLAIN    2,  Wide   0x66 0x0f_5a    1;
    UnpackLow    "vunpcklps"    BINARY        PLAIN    1,  Wide   0    0x0f_14    0;
    UnpackHigh   "vunpckhps"    BINARY        PLAIN    1,  Wide   0    0x0f_15    0;
    Shuffle      "vshufps"      BINARY        IMM      1,  Wide   0    0x0f_c6    0;
    Permute      "vpermd"       BINARY        PLAIN    2,  Wide   0x66 0x0f_38_36 0;
    Broadcast    "vpbroadcastd" BROADCAST     PLAIN    1,  Wide   0x66 0x0f_38_58 0;
    Insert       "vmovd"        INSERT        PLAIN    1,  Narrow 0x66 0x0f_6e    0;
    VectorIn     "vmovups"      UNARY         PLAIN    1,  Wide   0    0x0f_10    0;
    VectorOut    "vmovups"      VECTOR_OUT    PLAIN    1,  Wide   0    0x0f_11    0;
    // AVX2 only.
    RoundF32     "vroundps"     UNARY         IMM      1,  Wide   0x66 0x0f_3a_08 0;
    RoundF64     "vroundpd"     UNARY         IMM      1,  Wide   0x66 0x0f_3a_09 0;
    BlendVector  "vblendvps"    BLEND_VECTOR  PLAIN    1,  Wide   0x66 0x0f_3a_4a 0;
    VectorBits   "vmovmskps"    BITS          PLAIN    1,  Wide   0    0x0f_50    0;
    TestVectors  "vtestps"      TEST_VECTORS  PLAIN    2,  Wide   0x66 0x0f_38_0e 0;
    LoadVector   "vmaskmovps"   LOAD_VECTOR   PLAIN    2,  Wide   0x66 0x0f_38_2c 0;
    StoreVector  "vmaskmovps"   STORE_VECTOR  PLAIN    20, Wide   0x66 0x0f_38_2e 0;
    GatherVector "vpgatherdd"   GATHER_VECTOR PLAIN    40, Wide   0x66 0x0f_38_90 0;
    // AVX-512 only.
    ScaleF32     "vrndscaleps"  UNARY         IMM      1,  Wide   0x66 0x0f_3a_08 0;
    ScaleF64     "vrndscalepd"  UNARY         IMM      1,  Wide   0x66 0x0f_3a_09 1;
    LongToF64    "vcvtqq2pd"    UNARY         PLAIN    1,  Wide   0xf3 0x0f_e6    1;
    UlongToF64   "vcvtuqq2pd"   UNARY         PLAIN    1,  Wide   0xf3 0x0f_7a    1;
    Signed       "vpcmpd"       COMPARE       IMM      1,  Wide   0x66 0x0f_3a_1f 0;
    Unsigned     "vpcmpud"      COMPARE       IMM      1,  Wide   0x66 0x0f_3a_1e 0;
    BlendMask    "vblendmps"    BLEND_MASK    PLAIN    1,  Wide   0x66 0x0f_38_65 0;
    Compress     "vpcompressd"  COMPRESS      PLAIN    2,  Wide   0x66 0x0f_38_8b 0;
    MaskToWords  "vpmovm2d"     FROM_MASK     PLAIN    1,  Wide   0xf3 0x0f_38_38 0;
    MaskToPairs  "vpmovm2q"     FROM_MASK     PLAIN    1,  Wide   0xf3 0x0f_38_38 1;
    WordsToMask  "vpmovd2m"     TO_MASK       PLAIN    1,  Wide   0xf3 0x0f_38_39 0;
    LoadMask     "vmovups"      LOAD_MASK     PLAIN    1,  Wide   0    0x0f_10    0;
    StoreMask    "vmovups"      STORE_MASK    PLAIN    2,  Wide   0    0x0f_11    0;
    GatherMask   "vpgatherdd"   GATHER_MASK   PLAIN    40, Wide   0x66 0x0f_38_90 0;
    MaskAnd      "kandw"        LOGIC         COMMUTES 1,  VexL1  0    0x0f_41    0;
    MaskAndNot   "kandnw"       LOGIC         PLAIN    1,  VexL1  0    0x0f_42    0;
    MaskOr       "korw"         LOGIC         COMMUTES 1,  VexL1  0    0x0f_45    0;
    MaskXor      "kxorw"        LOGIC         COMMUTES 1,  VexL1  0    0x0f_47    0;
    MaskIn       "kmovw"        MASK_IN       PLAIN    1,  VexL0  0    0x0f_90    0;
    MaskOut      "kmovw"        MASK_OUT      PLAIN    1,  VexL0  0    0x0f_91    0;
    MaskBits     "kmovw"        BITS          PLAIN    1,  VexL0  0    0x0f_93    0;
    TestMasks    "ktestw"       TEST_MASKS    PLAIN    1,  VexL0  0    0x0f_99    0;
    // Scalars.
    ScalarAdd    "add"          ALU           COMMUTES 1,  Legacy 0    0x03       1;
    ScalarSub    "sub"          ALU           PLAIN    1,  Legacy 0    0x2b       1;
    ScalarMul    "imul"         ALU           COMMUTES 1,  Legacy 0    0x0f_af    1;
    ScalarAnd    "and"          ALU           COMMUTES 1,  Legacy 0    0x23       1;
    ScalarOr     "or"           ALU           COMMUTES 1,  Legacy 0    0x0b       1;
    ScalarXor    "xor"          ALU           COMMUTES 1,  Legacy 0    0x33       1;
    ScalarShl    "shlx"         SHIFT         PLAIN    1,  VexL0  0x66 0x0f_38_f7 1;
    ScalarLshr   "shrx"         SHIFT         PLAIN    1,  VexL0  0xf2 0x0f_38_f7 1;
    ScalarAshr   "sarx"         SHIFT         PLAIN    1,  VexL0  0xf3 0x0f_38_f7 1;
    Cmp          "cmp"          CMP           PLAIN    1,  Legacy 0    0x3b       1;
    Lea          "lea"          LEA           PLAIN    1,  Legacy 0    0x8d       1;
    Ctz          "tzcnt"        IN_8          PLAIN    1,  Legacy 0xf3 0x0f_bc    1;
    Popcnt       "popcnt"       IN_8          PLAIN    1,  Legacy 0xf3 0x0f_b8    1;
    In1          "movzx"        IN_1          PLAIN    1,  Legacy 0    0x0f_b6    0;
    In2          "movzx"        IN_2          PLAIN    1,  Legacy 0    0x0f_b7    0;
    In4          "mov"          IN_4          PLAIN    1,  Legacy 0    0x8b       0;
    InSigned     "movsxd"       IN_SIGNED     PLAIN    1,  Legacy 0    0x63       1;
    In8          "mov"          IN_8          PLAIN    1,  Legacy 0    0x8b       1;
    Out1         "mov"          OUT_1         PLAIN    1,  Legacy 0    0x88       0;
    Out2         "mov"          OUT_2         PLAIN    1,  Legacy 0x66 0x89       0;
    Out4         "mov"          OUT_4         PLAIN    1,  Legacy 0    0x89       0;
    Out8         "mov"          OUT_8         PLAIN    1,  Legacy 0    0x89       1;
}
