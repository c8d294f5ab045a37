// Turns each hop's scores into one decision for each spoken word. A word begins when a score reaches BEGINS, and ends
// with the first hop in which none reaches ENDS. The class with the highest score meanwhile wins.
module word_picker #(
  parameter CLASS_BITS = 3,
  parameter integer BEGINS = 64,
  parameter integer ENDS = 40
) (
  input  wire clk,
  input  wire resetn,
  input  wire score_valid,
  input  wire score_last,
  input  wire signed [15:0] score,
  output reg  word_valid,
  output reg  [CLASS_BITS-1:0] word
);
  reg [CLASS_BITS-1:0] place;
  reg signed [15:0] best;
  reg goes_on;  // whether an earlier score of this hop reached ENDS

  wire loud = goes_on || score >= $signed(ENDS[15:0]);
  wire quiet_hop = score_valid && score_last && !loud;

  always @(posedge clk) begin
    if (!resetn || (score_valid && score_last)) {place, goes_on} <= {(CLASS_BITS + 1){1'b0}};
    else if (score_valid) {place, goes_on} <= {place + 1'b1, loud};
    if (!resetn || quiet_hop) best <= ENDS[15:0];
    else if (score_valid && score > best) {best, word} <= {score, place};
    word_valid <= resetn && quiet_hop && best >= $signed(BEGINS[15:0]);
  end
endmodule
