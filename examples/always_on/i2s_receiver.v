// Clocks an I2S microphone, and gives the top BITS bits of its left channel for one clock of each frame.
// A frame is 64 periods of sck, and so 64 * CLOCKS_PER_BIT clocks. CLOCKS_PER_BIT is even, and at least 4.
module i2s_receiver #(
  parameter BITS = 12,
  parameter CLOCKS_PER_BIT = 4
) (
  input  wire clk,
  input  wire resetn,
  output reg  sck,
  output wire ws,
  input  wire sd,
  output reg  sample_valid,
  output reg  [BITS-1:0] sample
);
  localparam PHASE_BITS = $clog2(CLOCKS_PER_BIT);
  localparam integer RISE = CLOCKS_PER_BIT / 2 - 1, FALL = CLOCKS_PER_BIT - 1, LAST_BIT = BITS;

  reg [PHASE_BITS-1:0] phase;
  reg [5:0] slot;  // a word's top bit comes in the slot after the one in which ws changes
  wire rises = phase == RISE[PHASE_BITS-1:0], falls = phase == FALL[PHASE_BITS-1:0];
  assign ws = slot[5];

  always @(posedge clk) begin
    phase <= !resetn || falls ? {PHASE_BITS{1'b0}} : phase + 1'b1;
    sck <= resetn && (rises || (sck && !falls));
    if (!resetn) slot <= 6'd32;  // so that the microphone sees ws fall before its first word
    else if (falls) slot <= slot + 1'b1;
    // sd changes when sck falls, so it has been still for half a period and needs no synchronizer.
    if (rises) sample <= {sample[BITS-2:0], sd};
    sample_valid <= resetn && rises && slot == LAST_BIT[5:0];
  end
endmodule
