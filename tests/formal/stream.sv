// Any sender that keeps AXI4-Stream's rules. The prover chooses when it offers a beat, and what the beat holds.
module any_sender #(
  parameter WIDTH = 1
) (
  input  wire clk,
  input  wire resetn,
  output wire valid,
  input  wire ready,
  output wire [WIDTH-1:0] data,
  output wire fresh  // the first clock of a beat
);
  reg held;
  reg [WIDTH-1:0] held_data;

  assign valid = held || $anyseq(1);
  assign data = held ? held_data : $anyseq(WIDTH);
  assign fresh = valid && !held;

  always @(posedge clk) {held, held_data} <= {resetn && valid && !ready, data};
endmodule

// How many lanes the next beat fills, where each row of ROW codes starts a new beat.
module lanes_in_use #(
  parameter ROW = 1, LANES = 1
) (
  input  wire clk,
  input  wire resetn,
  input  wire step,
  output wire [4:0] count
);
  reg [4:0] left;

  assign count = left < LANES ? left : LANES;

  always @(posedge clk)
    if (!resetn || (step && left <= LANES)) left <= ROW;
    else if (step) left <= left - LANES;
endmodule

// Watches the codes of one input leave by one output. It follows a single code, which the prover picks, so what holds
// for that one holds for all. No bit of `broken` may ever rise.
module scoreboard #(
  parameter BITS = 1, IN_ROW = 1, IN_LANES = 1, OUT_ROW = 1, OUT_LANES = 1,
  parameter PATIENCE = 7  // clocks
) (
  input  wire clk,
  input  wire resetn,
  input  wire in_fresh,
  input  wire in_valid,
  input  wire in_ready,
  input  wire [IN_LANES*BITS-1:0] in_data,
  input  wire out_valid,
  input  wire out_ready,
  input  wire [OUT_LANES*BITS-1:0] out_data,
  output wire due,          // enough has been offered for a beat
  input  wire others_due,   // on the other inputs of a join
  input  wire others_ready, // the other readers of a fork
  output wire [4:0] broken
);
  wire give = out_valid && out_ready;
  wire [4:0] coming, going;
  lanes_in_use #(IN_ROW, IN_LANES) in_lanes (clk, resetn, in_fresh, coming);
  lanes_in_use #(OUT_ROW, OUT_LANES) out_lanes (clk, resetn, give, going);

  // Codes count from when they are offered, since a fork or a narrower passes them on before it takes the beat.
  reg  [4:0] owed_before;
  wire [5:0] owed = owed_before + (in_fresh ? coming : 5'd0);
  assign due = owed >= going;

  reg following_before;
  reg [4:0] place_before;
  reg [BITS-1:0] code_before;
  wire [4:0] lane = $anyseq(5);
  wire following = following_before || (in_fresh && lane < coming);
  wire [4:0] place = following_before ? place_before : owed_before + lane;
  wire [BITS-1:0] code = following_before ? code_before : in_data >> lane * BITS;
  wire [BITS-1:0] code_given = out_data >> place * BITS;
  wire showing = following && out_valid && place < going;

  reg stalled;
  reg [OUT_LANES*BITS-1:0] stalled_data;
  reg [3:0] out_wait, in_wait;

  always @(posedge clk) begin
    owed_before <= !resetn ? 0 : owed - (give ? going : 5'd0);
    following_before <= resetn && following && !(showing && out_ready);
    place_before <= place - (give ? going : 5'd0);
    code_before <= code;
    {stalled, stalled_data} <= {resetn && out_valid && !out_ready, out_data};
    out_wait <= resetn && due && others_due && !out_valid ? out_wait + 1 : 0;
    in_wait <= resetn && in_valid && !in_ready && out_ready && others_due && others_ready ? in_wait + 1 : 0;
  end

  wire invents = out_valid && !due;
  wire alters = showing && code_given != code;
  wire withdraws = stalled && (!out_valid || out_data != stalled_data);
  wire withholds = out_wait > PATIENCE || owed > 31;  // whether or not the reader is ready
  wire blocks = in_wait > PATIENCE;
  assign broken = resetn ? {blocks, withholds, withdraws, alters, invents} : 0;
endmodule

// Low in the first clock, and after that whenever the prover likes.
module any_reset (
  input  wire clk,
  output wire resetn
);
  reg started = 0;

  assign resetn = started && $anyseq(1);

  always @(posedge clk) started <= 1;
endmodule
