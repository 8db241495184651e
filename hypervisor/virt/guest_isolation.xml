<!-- Besides keeping to its own addresses, a desktop may talk only to its host and through it, and
     not to the rest of its subnet. The priorities fit between those of the included filter. -->
<filter name="bookables-isolated" chain="root">
  <uuid>b3a7e5d4-1c68-4e0b-8f27-5d9a64c0f713</uuid>
  <filterref filter="bookables-desktop"/>

  <!-- The host would route a packet between two of its guests, so their addresses are dropped. -->
  <rule action="accept" direction="out" priority="250">
    <ip srcipaddr="$IP" dstipaddr="$GATEWAY" dstmacaddr="$GATEWAY_MAC"/>
  </rule>
  <rule action="drop" direction="out" priority="260">
    <ip dstipaddr="$SUBNET" dstipmask="$PREFIX"/>
  </rule>
  <rule action="accept" direction="in" priority="250">
    <ip srcipaddr="$GATEWAY" srcmacaddr="$GATEWAY_MAC" dstmacaddr="$MAC"/>
  </rule>
  <rule action="drop" direction="in" priority="260">
    <ip srcipaddr="$SUBNET" srcipmask="$PREFIX" dstmacaddr="$MAC"/>
  </rule>

  <!-- Every other frame is to or from the host, except a DHCP request, which has been accepted by
       now, and an ARP request for the host's address. -->
  <rule action="drop" direction="out" priority="350"><ip match="no" dstmacaddr="$GATEWAY_MAC"/></rule>
  <rule action="drop" direction="out" priority="350">
    <arp match="no" dstmacaddr="$GATEWAY_MAC" arpdstipaddr="$GATEWAY"/>
  </rule>
  <rule action="drop" direction="in" priority="350"><mac match="no" srcmacaddr="$GATEWAY_MAC"/></rule>
</filter>
