# From invoice lines to value tiers, for the UCI Online Retail data set (CC BY 4.0).
#   segmill run conf/online_retail.yaml --input online_retail.csv.gz
out: out/online_retail
as_of: 2011-12-09
steps:
  - job: indicators
    input: online_retail.csv.gz
    id: CustomerID
    time: InvoiceDate
    amount: UnitPrice
    quantity: Quantity
    invoice: InvoiceNo
    aggregates:
      products: count(distinct StockCode)
  - job: value
    input: $indicators
    id: customer_id
    higher: [monetary, frequency, regularity]
    lower: [recency_days]
