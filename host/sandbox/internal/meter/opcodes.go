package meter

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0B
	opBr           = 0x0C
	opBrIf         = 0x0D
	opBrTable      = 0x0E
	opReturn       = 0x0F
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1A
	opSelect       = 0x1B
	opSelectTyped  = 0x1C
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opFirstAccess  = 0x28 // i32.load
	opLastAccess   = 0x3E // i64.store32
	opMemorySize   = 0x3F
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45 // i32.eqz
	opI32Eq        = 0x46
	opI64Eq        = 0x51
	opI64GeS       = 0x59
	opI32Sub       = 0x6B
	opI32Mul       = 0x6C
	opI32DivS      = 0x6D
	opI32RemS      = 0x6F
	opI32RemU      = 0x70
	opI32ShrU      = 0x76
	opI64Sub       = 0x7D
	opI64Mul       = 0x7E
	opI64RemS      = 0x81
	opI64RemU      = 0x82
	opI64ExtendU   = 0xAD
	opLastNumeric  = 0xC4 // i64.extend32_s
	opMisc         = 0xFC

	miscLastTruncation = 7
	miscMemoryCopy     = 10
	miscMemoryFill     = 11
)
