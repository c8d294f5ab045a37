// Sends a byte with a start bit and a stop bit. One that comes while another is leaving is ignored.
module uart_transmitter #(
  parameter CLOCKS_PER_BIT = 213
) (
  input  wire clk,
  input  wire resetn,
  input  wire data_valid,
  input  wire [7:0] data,
  output wire tx
);
  localparam PHASE_BITS = $clog2(CLOCKS_PER_BIT);
  localparam integer LAST = CLOCKS_PER_BIT - 1;

  reg [PHASE_BITS-1:0] phase;
  reg [3:0] bits_left;
  reg [8:0] waiting;
  wire idle = bits_left == 4'd0, bit_ends = phase == LAST[PHASE_BITS-1:0];
  assign tx = waiting[0];

  always @(posedge clk) begin
    phase <= idle || bit_ends ? {PHASE_BITS{1'b0}} : phase + 1'b1;
    if (!resetn) {bits_left, waiting} <= {4'd0, 9'h1ff};
    else if (idle && data_valid) {bits_left, waiting} <= {4'd10, data, 1'b0};
    else if (bit_ends) {bits_left, waiting} <= {bits_left - 1'b1, 1'b1, waiting[8:1]};
  end
endmodule
